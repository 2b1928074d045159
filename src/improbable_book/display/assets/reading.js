// Each of `rows` has the estimate, low and high for one outcome and one subset of `controls`.
function initExplorer(getPart, { controls, rows }) {
  const maxEstimate = Math.max(...rows.map((row) => row.estimate));
  const checkboxes = controls.map((name) => {
    const checkbox = Object.assign(createElement("input"), { type: "checkbox", autocomplete: "off", onchange: render });
    getPart("controls").appendChild(createElement("label")).append(checkbox, ` ${name}`);
    return checkbox;
  });

  function render() {
    const subsets = { alone: [], controlled: controls.filter((_, index) => checkboxes[index].checked) };
    for (const [key, subset] of Object.entries(subsets)) {
      const row = rows.find((r) => r.outcome === getPart("outcome").value && `${r.controls}` === `${subset}`);
      const [value, low, high] = [row.estimate, row.low, row.high].map((number) => formatSigned(number, 1));
      getPart(key).textContent = `${value} [${low}, ${high}]`;
      getPart(`${key}_bar`).style.width = `${(100 * row.estimate) / maxEstimate}%`;
    }
  }
  const outcomes = new Set(rows.map((row) => row.outcome));
  getPart("outcome").append(...[...outcomes].map((name) => createElement("option", name)));
  getPart("outcome").onchange = render;
  render();
}
