// Each cell has sums over its words of 1 (count), surprisal (s), novelty (n) and their products.
const MAX_BAND_COUNT = 32;

function initExplorer(getPart, { cells }) {
  function render() {
    const bandCount = 2 ** getPart("slider").value;
    const groups = [...Map.groupBy(cells, (cell) => Math.floor((cell.band * bandCount) / MAX_BAND_COUNT)).values()];
    const sumField = (group, key) => group.reduce((sum, cell) => sum + cell[key], 0);
    // The sum of products of the fields `a` and `b`, each centred within its band.
    const sumCentredProducts = (a, b) =>
      groups.reduce((sum, g) => sum + sumField(g, a + b) - (sumField(g, a) * sumField(g, b)) / sumField(g, "count"), 0);
    const correlation = sumCentredProducts("s", "n") / Math.sqrt(sumCentredProducts("s", "s") * sumCentredProducts("n", "n"));
    getPart("bands").textContent = getPart("slider").ariaValueText = bandCount;
    getPart("words").textContent = formatInteger(sumField(cells, "count"));
    getPart("correlation").textContent = formatSigned(correlation, 2);

    const xAxis = { label: "Rarity (percentile of NLF-Human)", ticks: [0, 25, 50, 75, 100], scale: (v) => v / 100 };
    const isVisible = (cell) => cell.count >= 5;
    const maxSurprisal = Math.max(1, ...cells.filter(isVisible).map((cell) => cell.s / cell.count)) + 1;
    drawPlot(getPart("plot"), xAxis, createLinearAxis("Surprisal (nats)", maxSurprisal), 100, (toX, toY) =>
      groups.flatMap((group) => {
        const meanNovelty = sumField(group, "n") / sumField(group, "count");
        const upperBound = (100 * (Math.max(...group.map((cell) => cell.band)) + 1)) / MAX_BAND_COUNT;
        const circles = group.filter(isVisible).map((cell) => {
          const residual = cell.n / cell.count - meanNovelty;
          const saturation = Math.min(Math.abs(residual) / 0.25, 1) * 100;
          return `<circle cx="${toX((100 * (cell.band + 0.5)) / MAX_BAND_COUNT)}" cy="${toY(cell.s / cell.count)}"
            r="${Math.min(1.2 + Math.sqrt(cell.count) / 4, 4)}"
            style="fill: color-mix(in srgb, var(${residual > 0 ? "--accent" : "--primary"}) ${saturation}%, #bbb)"/>`;
        });
        return [`<path d="M${toX(upperBound)} 10V172" stroke="#8886" stroke-width="0.6"/>`, ...circles];
      }).join(""),
    );
  }
  getPart("slider").oninput = render;
  render();
}
