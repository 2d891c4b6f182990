{
  // With fewer targets ticked, the rows are sorted again into those that differ and those that agree.
  const boxes = [...document.querySelectorAll(".standings input")];
  const rows = [...document.querySelectorAll(".matrix tbody tr:not(.group)")];
  const regroup = () => {
    for (const cell of document.querySelectorAll("[data-column]")) cell.hidden = !boxes[cell.dataset.column].checked;
    for (const row of rows) {
      const verdicts = [...row.querySelectorAll("[data-verdict]:not([hidden])")].map((cell) => cell.dataset.verdict);
      document.getElementById(new Set(verdicts).size > 1 ? "differ" : "agree").append(row);
    }
    for (const group of document.querySelectorAll(".matrix tbody")) {
      group.querySelector("output").value = group.rows.length - 1;
    }
  };
  for (const box of boxes) box.addEventListener("change", regroup);
  addEventListener("pageshow", regroup);
}
