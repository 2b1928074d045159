// `segments` split the sentence: unrated text at even indices, and rated words at odd ones.
function initExplorer(getPart, { segments, checkpoints }) {
  const lastStep = checkpoints.at(-1).step;
  const ticks = [0, 10, 100, 1000, 100000].filter((step) => step <= lastStep);
  const xAxis = { label: "Training step (log scale)", ticks, scale: (step) => Math.log1p(step) / Math.log1p(lastStep || 1) };
  const yAxis = { label: "Spearman's correlation", ticks: [0, 0.2, 0.4, 0.6], scale: (value) => Math.max(value, 0) / 0.7 };

  function render() {
    const { step, correlation, surprisal } = checkpoints[getPart("slider").value];
    getPart("step").textContent = getPart("slider").ariaValueText = formatInteger(step);
    getPart("correlation").textContent = formatSigned(correlation ?? 0, 2);
    const nodes = segments.map((segment, index) => {
      if (index % 2 === 0) return segment;
      const [word, nats] = [createElement("span", `${segment} `, "rated"), surprisal[(index - 1) / 2] ?? 0];
      word.style.background = `rgb(42 143 207 / ${Math.min(Math.max(nats - 4, 0) / 20, 0.8)})`;
      word.append(createElement("small", nats.toFixed(1)));
      return word;
    });
    getPart("sentence").replaceChildren(...nodes);
    drawPlot(getPart("plot"), xAxis, yAxis, lastStep, (toX, toY) => {
      const points = checkpoints.map((checkpoint) => `${toX(checkpoint.step)},${toY(checkpoint.correlation)}`).join(" ");
      return `<polyline points="${points}" fill="none" stroke="var(--primary)" stroke-width="2"/>
        <circle cx="${toX(step)}" cy="${toY(correlation)}" r="4.5" fill="var(--accent)"/>`;
    });
  }
  getPart("slider").max = checkpoints.length - 1;
  getPart("slider").oninput = render;
  render();
}
