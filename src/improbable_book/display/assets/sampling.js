// Mirrors helpers.Decoding: temperature, then top-k, then top-p. Logits are in descending order.
const K_VALUES = [1, 2, 3, 4, 6, 8, 10, 16, 25, 40, 100, 250, 640, 2000, 10000, Infinity];

const sumValues = (values) => values.reduce((total, value) => total + value, 0);

function normaliseWeights(weights) {
  const total = sumValues(weights);
  return weights.map((weight) => weight / total);
}

// Returns the probabilities of the tokens that survive truncation.
function computeProbabilities(logits, temperature, k, p) {
  const topK = normaliseWeights(logits.slice(0, k).map((logit) => Math.exp(logit / temperature)));
  let size = p < 1 ? 0 : topK.length;
  for (let mass = 0; mass < p && size < topK.length; size++) mass += topK[size];
  return normaliseWeights(topK.slice(0, size));
}

function initExplorer(getPart, data) {
  const distributions = data.distributions.map(({ tokens, deltas }) => {
    let scaledLogit = 0;
    const logits = Float64Array.from(deltas.split(" "), (delta) => (scaledLogit -= delta) / 10000);
    return { tokens, logits, modelProbabilities: normaliseWeights(logits.map(Math.exp)) };
  });

  function render() {
    const { tokens, logits, modelProbabilities } = distributions[getPart("context").selectedIndex];
    const [temperature, k, p] = [+getPart("t").value, K_VALUES[getPart("k").value], +getPart("p").value];
    const probabilities = computeProbabilities(logits, temperature, k, p);
    const statistics = {
      t_label: temperature.toFixed(2),
      k_label: k === Infinity ? "off" : formatInteger(k),
      p_label: p === 1 ? "off" : p.toFixed(2),
      support_size: formatInteger(probabilities.length),
      mass: formatPercent(sumValues(modelProbabilities.slice(0, probabilities.length))),
      entropy: Math.abs(sumValues(probabilities.map((value) => value && value * Math.log2(value)))).toFixed(2),
    };
    for (const [key, value] of Object.entries(statistics)) getPart(key).textContent = value;
    getPart("k").ariaValueText = statistics.k_label;

    const rows = tokens.map((token, rank) => [token, modelProbabilities[rank], probabilities[rank] ?? 0]);
    const maxProbability = Math.max(modelProbabilities[0], probabilities[0]); // the last bar may exceed it
    const tailMasses = [modelProbabilities, probabilities].map((values) => sumValues(values.slice(tokens.length)));
    rows.push(["all the others", ...tailMasses]);
    const rowElements = rows.map(([token, modelProbability, probability], rank) => {
      const row = createElement("div", "", rank < probabilities.length ? "bar" : "bar excluded");
      const bars = createElement("div");
      for (const value of [modelProbability, probability]) {
        bars.appendChild(createElement("i")).style.width = `${Math.min((100 * value) / maxProbability, 100)}%`;
      }
      row.append(createElement("span", token), bars, createElement("span", formatPercent(probability)));
      return row;
    });
    getPart("bars").replaceChildren(...rowElements);
  }

  getPart("context").append(...data.distributions.map(({ context }) => createElement("option", `${context} …`)));
  for (const key of ["context", "t", "k", "p"]) getPart(key).oninput = render;
  render();
}
