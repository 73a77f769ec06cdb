// The node-by-node map of one rail.

const PAIR_STATES = ["not judged", "good", "slow", "broken"];
const MAP_SIDE = 640;

/** @returns {Array<Array<Object>>} For each rail, its cells with the worst last. */
function cellsByRail(grid) {
  const rails = grid.rails.map(() => []);
  for (let i = 0; i < grid.cells.length; i += 6) {
    const [from, to, rail, state, rate, percent] = grid.cells.slice(i, i + 6);
    rails[rail].push({from, to, state, rate, percent});
  }
  return rails.map((cells) => cells.sort((a, b) => a.state - b.state));
}

function showTip(event, text) {
  const tip = document.getElementById("tip") ?? document.body.appendChild(el("div", {id: "tip"}));
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${event.clientY + 14}px`;
}

function describeCell(grid, cell) {
  const end = (node) => grid.nodes[node] + (grid.leaves[node] ? ` (${grid.leaves[node]})` : "");
  const share = cell.percent > 0 ? `, ${cell.percent}% of expected` : "";
  return `${end(cell.from)} → ${end(cell.to)}\n${PAIR_STATES[cell.state]}` +
    (cell.state === 3 ? "" : `: ${figureOf(cell.rate)} GB/s${share}`);
}

/** Names each node where there is room, and otherwise the switches. */
function drawMapAxes(pen, grid, margin, step) {
  const starts = grid.leaves.flatMap((leaf, i) => i === 0 || leaf !== grid.leaves[i - 1] ? [i] : []);
  const byNode = step >= 11 || starts.length < 2;
  let labelledAt = -Infinity;
  pen.fillStyle = colour("text");
  for (const i of byNode ? grid.nodes.keys() : starts) {
    const at = margin + (i + 0.5) * step;
    if (at - labelledAt >= (step >= 11 ? 0 : 22)) {
      labelledAt = at;
      const name = (byNode ? grid.nodes : grid.leaves)[i].slice(-20);
      pen.textAlign = "right";
      pen.fillText(name, margin - 5, at);
      pen.save();
      pen.translate(at, margin - 5);
      pen.rotate(-Math.PI / 2);
      pen.textAlign = "left";
      pen.fillText(name, 0, 0);
      pen.restore();
    }
  }
  pen.strokeStyle = pen.fillStyle = colour("faint");
  pen.textAlign = "left";
  pen.fillText("from ↓  to →", 0, margin - 14, margin - 4);
  for (const [n, i] of starts.length > 1 && starts.length <= 40 ? starts.entries() : []) {
    const side = ((starts[n + 1] ?? grid.nodes.length) - i) * step;
    pen.strokeRect(margin + i * step, margin + i * step, side, side);
    if (step >= 11) {
      pen.fillText(grid.leaves[i], margin + i * step + 2, margin + (i + 0.5) * step, step - 4);
    }
  }
}

function drawMapCell(pen, cell, x, y, step) {
  // However large the cluster, a bad pair stays large enough to see.
  const side = Math.max(step - (step > 6 ? 1.5 : 0), cell.state > 1 ? 7 : 1.5);
  const fill = ["neutral", step > 6 ? "good-fill" : "good", cell.percent < 50 ? "bad" : "slow", "broken"][cell.state];
  pen.fillStyle = pen.palette[fill];
  pen.fillRect(x - side / 2, y - side / 2, side, side);
  if (step >= 22 && cell.state > 0) {
    pen.fillStyle = {"good-fill": pen.palette.faint, slow: "#000000"}[fill] ?? pen.palette.page;
    pen.fillText(cell.state === 3 ? "✕" : cell.percent, x, y + 1);
  }
}

/** @param {function(string)} openNode Is given the sender of a cell that is clicked. */
function heatMap(grid, rail, cells, openNode) {
  const longest = Math.max(...[...grid.nodes, ...grid.leaves].map((name) => Math.min(20, name.length)));
  const margin = Math.max(76, 12 + 7 * longest);
  const step = Math.min(56, (MAP_SIDE - margin - 4) / grid.nodes.length);
  const side = Math.ceil(margin + step * grid.nodes.length + 4);
  const centre = (node) => margin + (node + 0.5) * step;
  const bad = cells.filter((cell) => cell.state > 1).length;
  const caption = `Rail ${rail}${grid.rails[rail] ? `: ${grid.rails[rail]}` : ""}`;
  const canvas = el("canvas.heat", {width: 2 * side, height: 2 * side, role: "img", ariaLabel: caption, style: `max-width: ${side}px`});
  drawLater(canvas, () => {
    const pen = canvas.getContext("2d");
    pen.setTransform(2, 0, 0, 2, 0, 0);
    pen.clearRect(0, 0, side, side);
    pen.palette = Object.fromEntries(["neutral", "good", "good-fill", "slow", "bad", "broken", "faint", "page"].map((name) => [name, colour(name)]));
    pen.fillStyle = colour("panel");
    pen.fillRect(margin, margin, side - margin - 4, side - margin - 4);
    Object.assign(pen, {font: "11px system-ui, sans-serif", textBaseline: "middle", textAlign: "center"});
    cells.forEach((cell) => drawMapCell(pen, cell, centre(cell.to), centre(cell.from), step));
    drawMapAxes(pen, grid, margin, step);
  });
  const cellAt = (event) => {
    const [x, y] = [event.offsetX, event.offsetY].map((offset) => offset * side / canvas.clientWidth);
    return cells.findLast((cell) => Math.max(Math.abs(centre(cell.to) - x), Math.abs(centre(cell.from) - y)) <= Math.max(step / 2, 4));
  };
  canvas.onmousemove = (event) => showTip(event, cellAt(event) ? describeCell(grid, cellAt(event)) : "");
  canvas.onmouseleave = (event) => showTip(event, "");
  canvas.onclick = (event) => cellAt(event) && openNode(grid.nodes[cellAt(event).from]);
  return el("figure", el("figcaption", grid.rails.length > 1 || grid.rails[0] ? `${caption} ` : "",
    el("span.faint", `${bad} of ${cells.length} results are slow or broken`)), canvas);
}

function heatMaps(grid, openNode) {
  const badness = (cells) => cells.filter((cell) => cell.state > 1).length;
  const rails = [...cellsByRail(grid).entries()].filter(([, cells]) => cells.length > 0).sort(([, a], [, b]) => badness(b) - badness(a));
  return rails.length > 0 && [
    colourKey([["good-fill", "good"], ["slow", "slow"], ["bad", "under half"], ["broken", "broken"], ["neutral", "not judged"], ["panel", "not tested"]]),
    el("p.faint", "Each result is a percentage of what like paths give. A bad node is a cross, and a bad path two lone cells."),
    el("div.figures.wide", rails.map(([rail, cells]) => heatMap(grid, rail, cells, openNode)))];
}
