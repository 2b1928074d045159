// Responsive layout: stacked tables, and a dialog that enlarges a figure.
addEventListener("DOMContentLoaded", () => {
  const main = document.querySelector("main");

  // A table that overflows shows each row as a block, with a label on each cell.
  function updateLayout(table) {
    table.classList.remove("stacked");
    const availableWidth = table.parentElement.clientWidth;
    table.classList.toggle("stacked", availableWidth > 0 && table.scrollWidth > availableWidth + 1);
  }
  const tables = [...main.querySelectorAll("table")];
  for (const table of tables) {
    const headers = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent.trim());
    for (const row of table.tBodies[0]?.rows ?? []) {
      // Indexed from the end, since a row header may have a rowspan.
      [...row.cells].reverse().forEach((cell, index) => (cell.dataset.label = headers.at(-1 - index) ?? ""));
    }
  }
  const updateAllLayouts = () => tables.forEach(updateLayout);
  updateAllLayouts();
  addEventListener("load", updateAllLayouts);
  addEventListener("resize", updateAllLayouts);
  main.addEventListener("toggle", updateAllLayouts, true);

  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.className = "enlarged";
  dialog.innerHTML = "<button autofocus>Close</button><img>";
  dialog.onclick = () => dialog.close();
  for (const image of main.querySelectorAll("img")) {
    const button = Object.assign(document.createElement("button"), { className: "enlarge", title: "Enlarge" });
    image.replaceWith(button);
    button.append(image);
    button.onclick = () => {
      Object.assign(dialog.lastChild, { src: image.src, alt: image.alt });
      dialog.showModal();
    };
  }
});
