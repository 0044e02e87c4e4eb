// Steps run down the page in the order of execution. Edges that skip steps run in lanes beside them.

const GAP = 18, PLAIN = 32, TALL = 58, LANE = 10, LANES_WIDTH = 240, INDENT = 24, CHIPS = 8;
const HUES = ["var(--accent)", "var(--good)", "var(--bad)", "var(--heat)"];

/** What a step's nodes share: their lines, or the start of their names. */
function scopeOf(step) {
  const own = step.places.map((place) => nodes.get(place));
  const lines = own.map((node) => node.line).filter(Boolean).sort((a, b) => a - b);
  const [top, bottom] = [lines[0], lines.at(-1)];
  if (top) return top === bottom ? `line ${top}` : `lines ${top}–${bottom}`;
  const names = own.map((node) => node.name).sort(), [first, last] = [names[0], names.at(-1)];
  if (first === last) return first;
  const shared = first.slice(0, first.split("").findIndex((letter, n) => letter !== last[n]));
  const scope = shared.replace(/[^/.]*$/, "");
  return scope.length > 1 ? `${scope}…` : `${own[0].name}, …`;
}

const chip = ([type, places]) => html("span", { class: "chip", title: places.join("\n") },
  type, places.length > 1 && faint(` ×${places.length}`));

function card(step, left, heat) {
  const types = [...Map.groupBy(step.places, (place) => nodes.get(place).type)];
  const hidden = sum(types.slice(CHIPS), ([, places]) => places.length);
  const kind = ["input", "output"].includes(step.kind) ? `${step.kind} ` : "";
  const cost = html("span", { class: "time" }, step.seconds ? time(step.seconds) : "not run");
  const attributes = {
    class: `step ${step.kind}`,
    style: `top: ${step.top}px; height: ${step.height}px; left: ${left}px; --share: ${heat}`,
    click: () => select(step),
  };
  return html("div", attributes,
    html("div", { class: "line" },
      html("code", {}, step.name),
      faint(kind + step.tensors.join(", ")),
      step.kernel && [bar(heat), cost]),
    html("div", { class: "nodes" },
      types.slice(0, CHIPS).map(chip),
      hidden > 0 && html("span", { class: "chip" }, `+${hidden}`),
      faint(scopeOf(step))));
}

/** One lane for each step whose result skips others. Short spans get the inner lanes. */
function assignLanes() {
  const ends = new Map();
  for (const step of steps) {
    for (const maker of step.reads) if (maker < step.index - 1) ends.set(maker, step.index);
  }
  const lanes = [], laneOf = new Map();
  for (const [first, last] of [...ends].sort((a, b) => a[1] - b[1] || b[0] - a[0])) {
    const free = lanes.findIndex((busyUntil) => busyUntil <= first);
    laneOf.set(first, free < 0 ? lanes.length : free);
    lanes[laneOf.get(first)] = last;
  }
  return [laneOf, lanes.length];
}

function drawGraph() {
  let height = 4;
  const isMixed = steps.some((step) => step.backend !== "native");
  const frameOf = (step) => (["input", "output"].includes(step.kind) ? "" : step.backend);
  for (const step of steps) {
    if (isMixed && step.index && frameOf(step) !== frameOf(steps[step.index - 1])) height += GAP;
    step.top = height;
    step.height = step.places.length ? TALL : PLAIN;
    height += step.height + GAP;
  }
  const [laneOf, laneCount] = assignLanes();
  const pitch = Math.min(LANE, LANES_WIDTH / laneCount), margin = 26 + pitch * laneCount;
  const left = (step) => margin + INDENT * step.depth;

  function route(from, to) {
    const bottom = from.top + from.height;
    if (to.index === from.index + 1) return `M${left(to) + 44} ${bottom}V${to.top}m-4 -6l4 5l4 -5`;
    const x = margin - 16 - pitch * laneOf.get(from.index);
    return `M${left(from)} ${bottom - 11}H${x + 6}q-6 0 -6 6V${to.top + 6}q0 6 6 6H${left(to)}` +
      "m-6 -4l5 4l-5 4";
  }
  const wires = steps.flatMap((to) => to.reads.map((maker) => {
    const wire = svg("path", { class: "wire", d: route(steps[maker], to) });
    return marking(to, marking(steps[maker], wire));
  }));

  const runs = [];
  for (const step of steps.filter(({ kind }) => kind === "kernel" || kind === "control")) {
    if (runs.at(-1)?.first.backend === step.backend) runs.at(-1).last = step;
    else runs.push({ first: step, last: step });
  }
  const backends = [...new Set(runs.map(({ first }) => first.backend))];
  const frames = runs.map(({ first, last }) => {
    const top = first.top - GAP / 2, span = last.top + last.height - first.top + GAP;
    const hue = HUES[backends.indexOf(first.backend) % HUES.length];
    const tint = backends.length > 1 && first.backend !== "builtin" ? `; --tint: ${hue}` : "";
    const style = `top: ${top}px; height: ${span}px${tint}`;
    return html("div", { class: "backend", style }, html("span", {}, `${first.backend} backend`));
  });

  const slowest = most(steps, (step) => step.seconds) || 1;
  for (const step of steps) step.card = marking(step, card(step, left(step), step.seconds / slowest));
  byId("graph").append(html("div", { class: "picture", style: `height: ${height}px` },
    frames, svg("svg", {}, wires), steps.map((step) => step.card)));
}
