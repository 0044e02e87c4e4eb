// The IR before and after each pass. Only the pass in view is unpacked, and only its visible lines drawn.

const LINE_HEIGHT = 18, DRAWN_LINES = 150;
let chosenFunction = "", shownPass;

/** The lines of the IR as the pass at `index` left it. */
async function linesAfter(index) {
  const { packed } = report.passes.findLast((pass, n) => n <= index && pass.packed);
  const data = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([data]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).text()).trimEnd().split("\n");
}

function byFunction(lines) {
  let name = "";
  const nameAt = (line) => (name = /^ {2}\w+\.func (?:\w+ )*(@[^(]+)/.exec(line)?.[1] ?? name);
  return Map.groupBy(lines.slice(1, -1), nameAt).set("", lines);
}

/** Which lines have no counterpart in `others`. Values that were only renumbered are no change. */
function unmatched(lines, others) {
  const essence = (line) => line.trim().replace(/%[\w.$-]+/g, "%");
  const spare = Map.groupBy(others, essence);
  return lines.map((line) => spare.get(essence(line))?.pop() === undefined);
}

function listing(lines, changed, start, kind) {
  const text = html("pre", {});
  const box = html("div", { class: "listing", tabindex: 0, scroll: draw },
    html("div", { style: `height: ${lines.length * LINE_HEIGHT}px` }, text));
  function draw() {
    const first = Math.floor(box.scrollTop / LINE_HEIGHT);
    text.style.top = `${first * LINE_HEIGHT}px`;
    text.replaceChildren(...lines.slice(first, first + DRAWN_LINES).map((line, n) =>
      html("div", { class: changed[first + n] ? kind : "" }, line)));
  }
  draw();
  requestAnimationFrame(() => (box.scrollTop = start * LINE_HEIGHT));
  return box;
}

async function showPass(index) {
  const pass = report.passes[(shownPass = index)];
  const sides = await Promise.all([linesAfter(index - 1), linesAfter(index)]);
  if (shownPass !== index) return;
  [...byId("pass-list").children].forEach((row, n) => row.classList.toggle("selected", n + 1 === index));
  const functions = sides.map(byFunction);
  const names = [...new Set(["", ...functions.flatMap((side) => [...side.keys()])])];
  const name = names.includes(chosenFunction) ? chosenFunction : "";
  const [before, after] = functions.map((side) => side.get(name) ?? []);
  const [gone, fresh] = [unmatched(before, after), unmatched(after, before)];
  const firsts = [gone, fresh].map((side) => side.indexOf(true)).filter((line) => line >= 0);
  const start = Math.min(...firsts) - 4;
  function change({ target }) {
    chosenFunction = target.value;
    showPass(index);
  }
  const picker = html("select", { "aria-label": "Function", change },
    names.map((value) => html("option", { value }, value || "All functions")));
  picker.value = name;
  const effect = pass.packed ? `${report.passes[index - 1].ops} → ${pass.ops} ops` : "no change";
  const remarks = report.remarks.filter((remark) => remark.pass_name === pass.name);
  byId("pass-view").replaceChildren(
    html("div", { class: "toolbar" }, html("h2", {}, pass.name), faint(effect), picker),
    html("ul", {}, remarks.map((remark) => html("li", {}, remark.text, " ", faint(remark.place)))),
    html("div", { class: "sides" },
      html("h3", {}, "Before"), html("h3", {}, "After"),
      listing(before, gone, start, "removed"), listing(after, fresh, start, "added")));
}

function drawPasses() {
  const rows = report.passes.slice(1).map((pass, n) =>
    html("button", { class: pass.packed ? "" : "idle", click: () => showPass(n + 1) },
      pass.name, faint(time(pass.seconds))));
  byId("passes").append(html("div", { id: "pass-list" }, rows), html("div", { id: "pass-view" }));
}
