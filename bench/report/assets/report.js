
/** A row for each method. The first click on a heading puts the best first, and gaps stay last. */
function table({ columns }, allMethods) {
  const methods = allMethods.filter((method) => columns.some((column) => cellOf(column, method)));
  const data = (cell) =>
    cell ? html("td", cell.best ? { class: "best" } : {}, cell.text, html("small", {}, cell.spread)) : html("td");
  const rows = methods.map((method) => ({
    method,
    node: html("tr", {}, html("th", { scope: "row" }, named(method)), ...columns.map((column) => data(cellOf(column, method)))),
  }));
  const body = html("tbody", {}, ...rows.map((row) => row.node));

  function heading(name, firstOrder, key) {
    const node = html("th", { scope: "col" }, html("button", { type: "button" }, name));
    node.onclick = () => {
      const order = { ascending: -1, descending: 1 }[node.ariaSort] ?? firstOrder;
      for (const other of node.parentNode.children) other.ariaSort = null;
      node.ariaSort = order > 0 ? "ascending" : "descending";
      const keyed = rows.map((row) => [key(row.method), row.node]);
      keyed.sort(([a], [b]) => (a === undefined) - (b === undefined) || order * ((a > b) - (a < b)));
      body.append(...keyed.map(([, row]) => row));
    };
    return node;
  }
  const value = (cell) => cell && (cell.mean ?? Number(cell.text.replace("inf", "Infinity")));
  const head = html("thead", {}, html(
    "tr", {}, heading("method", 1, (method) => method.name),
    ...columns.map((column) => heading(column.name, -column.better || 1, (method) => value(cellOf(column, method)))),
  ));

  const groups = [...new Set(columns.map((column) => column.group).filter(Boolean))].map((group) =>
    html("th", { class: "group", colspan: columns.filter((column) => column.group === group).length }, html("span", {}, group)));
  if (groups.length) head.prepend(html("tr", {}, html("td"), ...groups));
  const floors = html("tr", {}, html("th", { scope: "row" }, "mean noise floor"), ...columns.map((column) => html("td", {}, column.floor)));
  return html("table", {}, head, body, ...(columns.some((column) => column.floor) ? [html("tfoot", {}, floors)] : []));
}

/** Keeps the choice where the new options have one of that name. */
function offer(chooser, options) {
  const chosen = chooser.value;
  chooser.replaceChildren(...options.map(({ name, label }) => new Option(label ?? name, name, false, name === chosen)));
}

function explore(section) {
  const part = (selector) => section.querySelector(selector);
  const { methods, metrics, overview } = JSON.parse(part("script").textContent);
  const metric = () => metrics[part(".metric").selectedIndex];
  const view = () => metric().views[part(".shift").selectedIndex];
  const hidden = new Set();

  function draw() {
    const label = metric().label + ["; lower is better", "", "; higher is better"][metric().better + 1];
    const options = { label, width: part(".chart").clientWidth, intervals: part(".intervals").checked };
    part(".chart").replaceChildren(chart(view(), methods.filter((method) => !hidden.has(method)), options));
  }
  function show() {
    offer(part(".shift"), metric().views);
    part(".detail").replaceChildren(table(view(), methods));
    part(".notes").textContent = `${view().notes} In the chart, intervals may run past the axis, and a name hides or shows its method.`;
    draw();
  }
  function toggle(method) {
    const button = html("button", { type: "button", "aria-pressed": true }, named(method));
    button.onclick = () => {
      if (!hidden.delete(method)) hidden.add(method);
      button.ariaPressed = !hidden.has(method);
      draw();
    };
    return button;
  }

  part(".overview").append(table(overview, methods));
  part(".legend").append(...methods.map(toggle));
  offer(part(".metric"), metrics);
  part(".metric").onchange = part(".shift").onchange = show;
  part(".intervals").onchange = draw;
  addEventListener("resize", draw);
  show();
}

document.querySelectorAll(".dataset").forEach(explore);
