// Shared by the explorers. Text enters the DOM through textContent only.
function initAll(name, initExplorer) {
  for (const root of document.querySelectorAll(`.explorer.${name}:not([data-initialised])`)) {
    root.dataset.initialised = "";
    // A notebook front end would handle these key events as its own shortcuts.
    root.addEventListener("keydown", (event) => event.stopPropagation());
    // On history navigation, a browser would restore the controls without firing an event.
    for (const control of root.querySelectorAll("input, select, textarea")) control.autocomplete = "off";
    const getPart = (key) => root.querySelector(`[data-part="${key}"]`);
    initExplorer(getPart, JSON.parse(root.querySelector("[data-json]").dataset.json));
  }
}

function createElement(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const formatInteger = (value) => value.toLocaleString("en-US");
const formatPercent = (fraction) => (Number.isNaN(fraction) ? "–" : `${(100 * fraction).toFixed(1)}%`);
const formatSigned = (value, digits) => value.toFixed(digits).replace(/^-(?=[0.]*$)/, "").replace("-", "−");

// Draws both axes, shaded from the x value `shadeFrom`. An axis has a `label`, `ticks`, and a `scale`
// that maps a value to [0, 1]. `renderMarks` takes the two value-to-pixel functions, and returns SVG.
function drawPlot(svg, xAxis, yAxis, shadeFrom, renderMarks) {
  const toX = (value) => (50 + 265 * xAxis.scale(value)).toFixed(1);
  const toY = (value) => (172 - 162 * yAxis.scale(value)).toFixed(1);
  const formatTick = (value) => (value >= 1000 ? `${value / 1000}k` : value);
  const left = Math.min(toX(shadeFrom), 315);
  svg.innerHTML = // numbers and constant labels only
    `<rect x="${left}" y="10" width="${315 - left}" height="162" fill="var(--muted)"/>` +
    `<path d="M50 10V172H315" fill="none" stroke="currentColor"/>` +
    xAxis.ticks.map((v) => `<text x="${toX(v)}" y="186" text-anchor="middle">${formatTick(v)}</text>`).join("") +
    yAxis.ticks.map((v) => `<text x="45" y="${+toY(v) + 4}" text-anchor="end">${formatTick(v)}</text>`).join("") +
    `<text x="182" y="204" text-anchor="middle">${xAxis.label}</text>` +
    `<text transform="translate(12 91) rotate(-90)" text-anchor="middle">${yAxis.label}</text>` +
    renderMarks(toX, toY);
}

function createLinearAxis(label, maximum) {
  const power = 10 ** Math.floor(Math.log10(Math.max(maximum / 2, 1)));
  const step = [1, 2, 5].find((factor) => maximum / (factor * power) < 6) * power;
  const ticks = Array.from({ length: Math.floor(maximum / step) + 1 }, (_, index) => index * step);
  return { label, ticks, scale: (value) => value / Math.max(maximum, 1) };
}
