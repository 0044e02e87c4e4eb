// The arena: each buffer is a rectangle, as wide as its life and as tall as its size.

const arenaBytes = most(report.buffers, (buffer) => buffer.offset + buffer.bytes);

function drawMemory() {
  const { buffers } = report, panel = byId("memory");
  if (!arenaBytes) {
    panel.append(html("p", {}, "No arena is needed: the kernels write only outputs and scratch."));
    return;
  }
  const first = buffers[0].writers[0], last = most(buffers, (buffer) => buffer.last_step);
  const live = steps.map(() => 0);
  const width = last + 1 - first;
  const rectangles = buffers.map((buffer) => {
    const maker = steps[buffer.writers[0]];
    for (let step = buffer.writers[0]; step <= buffer.last_step; step++) live[step] += buffer.bytes;
    const label = `${buffer.tensor}: ${bytes(buffer.bytes)} at offset ${buffer.offset}\n` +
      `from ${maker.name} until ${steps[buffer.last_step].name}`;
    const rectangle = svg("rect", {
      x: (buffer.writers[0] - first) / width,
      y: 1 - (buffer.offset + buffer.bytes) / arenaBytes,
      width: (buffer.last_step + 1 - buffer.writers[0]) / width,
      height: buffer.bytes / arenaBytes,
      click: () => select(maker),
    }, svg("title", {}, label));
    for (const writer of buffer.writers) marking(steps[writer], rectangle);
    return rectangle;
  });
  panel.append(
    html("p", {},
      `${counted(buffers.length, "buffer")} of ${bytes(sum(buffers, (x) => x.bytes))} in all`,
      " share an arena of ", html("b", {}, bytes(arenaBytes)),
      `. At most ${bytes(most(live, Number))} is alive at once.`),
    html("div", { class: "axis" }, `↑ offset, up to ${bytes(arenaBytes)}`),
    svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, rectangles),
    html("div", { class: "axis" },
      [steps[first].name, "order of execution →", steps[last].name].map(faint)));
}
