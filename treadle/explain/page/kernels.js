// The table of kernels, and the panel that describes one step.

const limitShare = (kernel) => Math.max(kernel.compute_share, kernel.memory_share);
const limitName = (kernel) => (kernel.compute_share > kernel.memory_share ? "arithmetic" : "memory");
const isNative = (kernel) => stepsOf.get(kernel)[0].backend === "native";
const gauge = (share, kind) => html("div", { class: "pair" }, bar(share, kind), percent(share));

// Each column: its title, what it sorts by, and what it shows.
const COLUMNS = [
  ["Kernel", (k) => k.name, (k) => html("code", {}, k.name)],
  ["Time", (k) => -k.seconds, (k) => (k.launches ? time(k.seconds) : "not run")],
  ["Share of time", (k) => -k.seconds, (k) => gauge(shareOfTime(k.seconds))],
  ["Launches", (k) => -k.launches, (k) => String(k.launches)],
  ["Share of limit", limitShare, (k) => isNative(k) && gauge(limitShare(k), "limit")],
  ["Nearer limit", limitName, (k) => isNative(k) && k.launches > 0 && faint(limitName(k))],
];

function drawKernels() {
  const body = html("tbody", {});
  for (const kernel of report.kernels) {
    const cells = COLUMNS.map(([, , show]) => html("td", {}, show(kernel)));
    kernel.row = html("tr", { click: () => select(stepsOf.get(kernel)[0]) }, cells);
    for (const step of stepsOf.get(kernel)) marking(step, kernel.row);
    body.append(kernel.row);
  }
  const heads = COLUMNS.map(([title, key], column) => {
    function click() {
      heads.forEach((head, n) => (head.ariaSort = n === column ? "other" : null));
      const sorted = report.kernels.toSorted((a, b) => (key(a) > key(b)) - (key(a) < key(b)));
      fill(body, {}, sorted.map((kernel) => kernel.row));
    }
    return html("th", {}, html("button", { click }, title));
  });
  byId("kernels").append(html("table", {}, html("thead", {}, html("tr", {}, heads)), body));
}

const listed = (title, items) =>
  items.length > 0 && [html("h3", {}, title), html("ul", { "aria-label": title }, items)];

const remarkItem = (remark) =>
  html("li", {}, remark.text, html("div", { class: "faint" }, nodes.get(remark.place).name));

function costs(kernel) {
  if (!kernel.launches) return [html("p", { class: "faint" }, "It did not run on these inputs.")];
  const each = kernel.seconds / kernel.launches;
  const meter = (title, share, kind, note) =>
    html("div", { class: "meter" }, title, bar(share, kind), html("b", {}, percent(share)), faint(note));
  const spent = [
    html("h3", {}, `Cost of ${counted(kernel.launches, "launch", "launches")}`),
    meter("Time", shareOfTime(kernel.seconds), "", time(kernel.seconds)),
  ];
  return !isNative(kernel) ? spent : [
    ...spent,
    html("h3", {}, "Share of this machine's limits"),
    kernel.flops > 0 &&
      meter("Arithmetic", kernel.compute_share, "limit", `${flops(kernel.flops / each)}/s`),
    meter("Memory", kernel.memory_share, "limit", `${bytes(kernel.bytes / each)}/s`),
    html("p", { class: "faint" },
      `One launch: ${time(each)} for `, kernel.flops > 0 && `${flops(kernel.flops)} and `,
      `${bytes(kernel.bytes)}.`),
  ];
}

function sourceItems(places) {
  const lineOf = (place) => (nodes.get(place).line ? place.replace(/:\d+$/, "") : place);
  return [...Map.groupBy(places, lineOf)].map(([line, own]) => {
    const { text, type, name } = nodes.get(own[0]);
    return html("li", { title: line }, text ?
      [html("code", {}, text), html("div", { class: "faint" }, line)] :
      [html("b", {}, type), " ", faint(name)]);
  });
}

function describeStep(step) {
  const { kernel } = step;
  const remarks = step.places.flatMap((place) => remarksAt.get(place) ?? []);
  const starting = (words) => remarks.filter((remark) => remark.text.startsWith(words));
  const apart = [...starting("not fused"), ...starting("not inlined")];
  const link = (other) => html("button", { class: "chip", click: () => select(other, true) }, other.name);
  const links = (title, others) => others.length > 0 && html("li", {}, faint(title), others.map(link));
  const loopItem = (loop) => html("li", { class: loop.is_reduction ? "nested" : "" },
    html("code", {}, html("b", {}, loop.title), ` [${loop.axes}]`),
    html("div", {}, loop.schedule.map((setting) => html("span", { class: "chip" }, setting))));

  byId("details").replaceChildren();
  fill(byId("details"), {}, [
    html("h2", {}, step.name),
    html("p", { class: "faint" }, [kernel ? step.backend : step.kind, ...step.tensors].join(" · ")),
    kernel && costs(kernel),
    kernel?.launches > 0 && !kernel.ir && html("p", {}, isNative(kernel) ?
      "It is built straight as loops, with no stages to fuse." :
      `The ${step.backend} backend runs these nodes as one partition.`),
    listed("Source", sourceItems(step.places)),
    listed("Why it was not fused or inlined further", apart.map(remarkItem)),
    listed("Schedule", kernel?.loops.map(loopItem) ?? []),
    listed("Other remarks", remarks.filter((remark) => !apart.includes(remark)).map(remarkItem)),
    listed("Neighbours", [
      links("reads ", step.reads.map((maker) => steps[maker])),
      links("feeds ", steps.filter((other) => other.reads.includes(step.index))),
    ].filter(Boolean)),
    kernel?.ir && html("details", {}, html("summary", {}, "Stages as IR"), html("pre", {}, kernel.ir)),
  ]);
}
