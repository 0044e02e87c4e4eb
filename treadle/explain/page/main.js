// The header, the tabs, searching, and the selection that all views share.

const TABS = ["graph", "kernels", "memory", "passes"];
let selected, matches = [];

function select(step, reveal = false) {
  for (const mark of selected?.marks ?? []) mark.classList.remove("selected");
  for (const mark of (selected = step).marks) mark.classList.add("selected");
  describeStep(step);
  if (reveal) step.card.scrollIntoView({ block: "center" });
}

function showTab(name) {
  TABS.forEach((tab, n) => {
    byId(tab).hidden = tab !== name;
    byId("tabs").children[n].ariaSelected = tab === name;
  });
  byId("details").hidden = name === "passes";
  if (name === "graph") selected?.card.scrollIntoView({ block: "center" });
  if (name === "passes" && !shownPass) {
    showPass(report.passes.findIndex((pass, n) => n > 0 && pass.packed));
  }
}

function search({ target }) {
  const words = target.value.toLowerCase(), fits = (step) => step.words.includes(words);
  for (const step of steps) step.card.classList.toggle("dimmed", !fits(step));
  for (const kernel of report.kernels) kernel.row.hidden = !stepsOf.get(kernel).some(fits);
  matches = words ? steps.filter(fits) : [];
  byId("found").textContent = words && counted(matches.length, "step");
  if (matches.length) select(matches[0], true);
}

function onKey(event) {
  const move = { j: 1, k: -1 }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("search")) {
    const next = matches[(matches.indexOf(selected) + 1) % matches.length];
    if (event.key === "Enter" && next) select(next, true);
  } else if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  } else if (move && steps[selected.index + move]) select(steps[selected.index + move], true);
}

function drawHeader() {
  document.title = `${report.title} · Treadle`;
  byId("title").textContent = report.title;
  const sizes = Object.entries(report.sizes).map(([name, size]) => `${name} = ${size}`);
  const setting = [report.target, counted(report.threads, "thread"), ...sizes, ...report.inputs];
  byId("setting").textContent = setting.join("  ·  ");
  const totals = {
    "Time in kernels": time(totalSeconds),
    Nodes: nodes.size,
    Kernels: kernels.size,
    Launches: sum(report.kernels, (kernel) => kernel.launches),
    Arena: bytes(arenaBytes),
    Weights: bytes(report.weight_bytes),
  };
  fill(byId("totals"), {}, Object.entries(totals).map(([title, value]) =>
    html("div", {}, html("dt", {}, title), html("dd", {}, value.toLocaleString("en")))));
  fill(byId("timeline"), {}, steps.filter((step) => step.seconds).map((step) =>
    marking(step, html("div", {
      style: `flex-grow: ${1000 * shareOfTime(step.seconds)}`,
      title: `${step.name}: ${time(step.seconds)}`,
      click: () => select(step, true),
    }))));
  fill(byId("tabs"), {}, TABS.map((tab) =>
    html("button", { role: "tab", click: () => showTab(tab) }, tab)));
}

drawHeader();
drawGraph();
drawKernels();
drawMemory();
drawPasses();
select(steps.reduce((slowest, step) => (step.seconds > slowest.seconds ? step : slowest)));
showTab("graph");
byId("search").addEventListener("input", search);
document.addEventListener("keydown", onKey);
