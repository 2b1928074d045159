// Mirrors improbable_book.stats.counting. SPACE is the set that Python's str.split() splits on.
const SPACE = "\\t-\\r\\x1c-\\x20\\x85\\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000";
const RAW_WORD = new RegExp(`[^${SPACE}]+`, "g");
const CHARACTER = new RegExp(`[^${SPACE}\\p{P}\\p{M}\\p{Cf}]\\p{M}*`, "gu");
const WORD = /\P{P}(?:.*\P{P})?/su;
// In NFD: a horn, a hook above, or a circumflex or breve with a tone mark.
const VIETNAMESE_MARK = /[\u031b\u0309]|[\u0302\u0306][\u0300\u0301\u0303]|\u0323[\u0302\u0306]/u;

function detectUnit(text, unspacedPattern) {
  const prefix = [...text.slice(0, 20000)].slice(0, 10000).join("");
  const unspacedCount = (prefix.match(new RegExp(unspacedPattern, "gu")) ?? []).length;
  const isMostlyUnspaced = 2 * unspacedCount > [...(prefix.match(RAW_WORD) ?? []).join("")].length;
  return isMostlyUnspaced && unspacedCount > 8 * (prefix.split(" ").length - 1) ? "characters" : "words";
}

// Returns what spaces separate in `text`. In Vietnamese that is syllables, unless "_" joins them.
function getSpacedUnitLabel(text) {
  const tokens = text.slice(0, 20000).normalize("NFD").match(RAW_WORD) ?? [];
  const isCommon = (pattern) => 10 * tokens.filter((token) => pattern.test(token)).length > tokens.length;
  return isCommon(VIETNAMESE_MARK) && !isCommon(/_/) ? "syllables" : "words";
}

// Mirrors helpers.text.normalise_text, whose regular expressions are in `patterns`.
function normaliseText(text, patterns) {
  const compilePattern = (name) => new RegExp(patterns[name], "gu");
  return text
    .replace(compilePattern("invisible"), "")
    .replace(compilePattern("ligature"), (ligature) => ligature.normalize("NFKC"))
    .normalize("NFC")
    .replace(compilePattern("hyphen"), "-")
    .replace(compilePattern("apostrophe"), "'")
    .replace(compilePattern("curly"), (quote) => ("‘’‚‛".includes(quote) ? "'" : '"'));
}

// Returns [type, count] pairs, by descending count.
function countTypes(text, unit, patterns) {
  const increment = (counts, key, amount) => counts.set(key, (counts.get(key) ?? 0) + amount);
  const formCounts = new Map();
  const typeCounts = new Map();
  const normalised = normaliseText(text, patterns).toLowerCase().replace(new RegExp(patterns.dash, "gu"), " ");
  for (const form of normalised.match(unit === "words" ? RAW_WORD : CHARACTER) ?? []) increment(formCounts, form, 1);
  for (const [form, count] of formCounts) increment(typeCounts, form.match(WORD)?.[0], count);
  typeCounts.delete(undefined);
  return [...typeCounts].sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1));
}

// Returns up to about 400 ranks from 1 to `maximum`, evenly spaced on a log axis and on a linear one.
function sampleRanks(maximum) {
  const fractions = Array.from({ length: 201 }, (_, index) => index / 200);
  const ranks = fractions.flatMap((fraction) => [maximum ** fraction, 1 + (maximum - 1) * fraction]).map(Math.round);
  return maximum ? [...new Set(ranks)].sort((a, b) => a - b) : [];
}

function createLogAxis(label, maximum) {
  const maxExponent = Math.log10(Math.max(maximum, 2));
  const ticks = Array.from({ length: Math.floor(maxExponent) + 1 }, (_, exponent) => 10 ** exponent);
  return { label, ticks, scale: (value) => Math.log10(Math.max(value, 1)) / maxExponent };
}

function initExplorer(getPart, data) {
  const sampleCount = data.texts.length;
  let rankedTypes = [];
  let cumulativeCounts = [0]; // at index k, the token count of the top k types
  let requestedSize = data.size; // not clamped to the type count, so that it survives an empty text

  function updateCounts() {
    const [text, selectedUnit] = [getPart("text").value, getPart("unit").value];
    const detectedUnit = detectUnit(text, data.unspaced);
    const unit = selectedUnit === "auto" ? detectedUnit : selectedUnit;
    const needsSegmentation = unit === "words" && detectedUnit === "characters";
    getPart("unspaced").hidden = !needsSegmentation;
    rankedTypes = needsSegmentation ? [] : countTypes(text, unit, data);
    cumulativeCounts = [0];
    for (const [, count] of rankedTypes) cumulativeCounts.push(cumulativeCounts.at(-1) + count);
    const spacedLabel = getSpacedUnitLabel(text);
    getPart("spaced_option").textContent = spacedLabel;
    getPart("unit_label").textContent = unit === "words" ? spacedLabel : unit;
    getPart("number").max = Math.max(rankedTypes.length, 1);
    render();
  }

  function render({ isTypingSize = false } = {}) {
    const [typeCount, tokenCount] = [rankedTypes.length, cumulativeCounts.at(-1)];
    const size = Math.min(requestedSize, typeCount);
    getPart("slider").value = size > 1 ? Math.log(size) / Math.log(typeCount) : 0;
    // Focus is no test of typing: a touch on the slider leaves it in the number input.
    if (!isTypingSize) getPart("number").value = size;
    const statistics = {
      tokens: formatInteger(tokenCount),
      types: formatInteger(typeCount),
      hapaxes: formatInteger(rankedTypes.filter(([, count]) => count === 1).length),
      size_for_half: typeCount ? formatInteger(cumulativeCounts.findIndex((sum) => 2 * sum >= tokenCount)) : "–",
      dropped_types: formatInteger(typeCount - size),
      token_coverage: formatPercent(cumulativeCounts[size] / tokenCount),
      token_oov: formatPercent((tokenCount - cumulativeCounts[size]) / tokenCount),
      type_oov: formatPercent((typeCount - size) / typeCount),
    };
    for (const [key, value] of Object.entries(statistics)) getPart(key).textContent = value;
    getPart("slider").ariaValueText = `${size}, covering ${statistics.token_coverage} of tokens`;
    renderPlots(size, typeCount, tokenCount);
    renderList(size, typeCount);
  }

  function renderPlots(size, typeCount, tokenCount) {
    const [ranks, maxCount] = [sampleRanks(typeCount), rankedTypes[0]?.[1] ?? 1];
    const getCoverage = (k) => (100 * cumulativeCounts[k]) / Math.max(tokenCount, 1);
    const axes = [createLinearAxis("Vocabulary size K", typeCount), createLinearAxis("Token coverage (%)", 100)];
    drawPlot(getPart("curve"), ...axes, size, (toX, toY) => {
      const points = [0, ...ranks].map((k) => `${toX(k)},${toY(getCoverage(k))}`).join(" ");
      return `<polyline points="${points}" fill="none" stroke="var(--primary)" stroke-width="2"/>
        <circle cx="${toX(size)}" cy="${toY(getCoverage(size))}" r="4.5" fill="var(--accent)"/>`;
    });
    const logAxes = [createLogAxis("Rank (log scale)", typeCount), createLogAxis("Count (log scale)", maxCount)];
    drawPlot(getPart("zipf"), ...logAxes, size + 0.5, (toX, toY) => {
      const endRank = Math.min(maxCount, Math.max(typeCount, 1));
      const circles = ranks.map(
        (k) => `<circle cx="${toX(k)}" cy="${toY(rankedTypes[k - 1][1])}" r="2"
          fill="${k <= size ? "var(--primary)" : "#999"}"/>`,
      );
      return `<path d="M${toX(1)} ${toY(maxCount)}L${toX(endRank)} ${toY(maxCount / endRank)}" stroke="var(--accent)"
        stroke-dasharray="5 3"/>${circles.join("")}`;
    });
  }

  // A long list shows only its head, its tail and the types around rank `size`.
  function renderList(size, typeCount) {
    const items = [];
    let skippedCount = 0;
    rankedTypes.forEach(([type, count], rank) => {
      const isVisible = rank < 60 || Math.abs(rank - size) < 60 || rank >= typeCount - 30;
      if (typeCount > 400 && !isVisible) return skippedCount++;
      if (skippedCount) items.push(createElement("span", `… ${formatInteger(skippedCount)} more …`));
      skippedCount = 0;
      const item = createElement("span", "", rank < size ? "included" : "excluded");
      item.append(createElement("bdi", type.slice(0, 60)), " ", createElement("small", formatInteger(count)));
      items.push(item);
    });
    getPart("list").replaceChildren(...items);
  }

  function loadSelectedText() {
    const [name, text] = data.texts[getPart("preset").selectedIndex];
    const segmentedText = getPart("unit").value === "words" && new Map(data.segmented).get(name);
    getPart("text").value = segmentedText || text;
    updateCounts();
  }

  // Editing a sample adds a menu entry, so that it overwrites neither the sample nor earlier input.
  function saveUserText() {
    const menu = getPart("preset");
    if (menu.selectedIndex < sampleCount) {
      const number = menu.length - sampleCount + 1;
      menu.append(createElement("option", number > 1 ? `Your text ${number}` : "Your text"));
      menu.selectedIndex = menu.length - 1;
    }
    data.texts[menu.selectedIndex] = [null, getPart("text").value];
    updateCounts();
  }

  function setSize(size, options) {
    requestedSize = Math.max(Math.round(size) || 1, 1);
    render(options);
  }

  getPart("preset").append(...data.texts.map(([name]) => createElement("option", name)));
  getPart("unit").value = data.unit;
  getPart("preset").onchange = getPart("unit").onchange = loadSelectedText;
  getPart("text").oninput = saveUserText;
  getPart("number").onblur = getPart("number").onchange = () => render();
  getPart("number").oninput = () => setSize(Math.floor(getPart("number").value), { isTypingSize: true });
  // The slider's scale is logarithmic, and an arrow key changes K by one.
  getPart("slider").oninput = () => setSize(rankedTypes.length ** getPart("slider").value);
  getPart("slider").onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    setSize(Math.min(requestedSize, rankedTypes.length) + step);
  };
  loadSelectedText();
}
