// Builds the page's elements. Strings only ever become text nodes, so no name can become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function swatch(color, text) {
  const square = element("i");
  square.style.background = color;
  return element("span", "", square, text);
}

// Each part is [value, colour, opacity].
export function bar(whole, ...parts) {
  return element("div", "bar", ...parts.map(([value, color, opacity = 1]) => {
    const part = element("span");
    const share = whole > 0 ? Math.min(Math.max(value / whole, 0), 1) : 0;
    Object.assign(part.style, { width: `${share * 100}%`, background: color, opacity });
    return part;
  }));
}

// Keeps the children that are as they should be, and with them any text that is selected.
export function update(parent, children) {
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.tagName === "TR") update(old, [...child.children]);
    else old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

// Each column is [title, class, function from an item to its cell's content].
export function table(id, items, columns, textIfEmpty) {
  const row = (tag, contentOf) => element("tr", "", ...columns.map((column) => {
    const cell = element(tag, column[1], contentOf(column));
    if (cell.textContent.length > 30) cell.title = cell.textContent;
    return cell;
  }));
  update(byId(id), items.length === 0
    ? [element("tr", "", element("td", "empty", textIfEmpty))]
    : [row("th", ([title]) => title),
       ...items.map((item) => row("td", ([, , contentOf]) => contentOf(item) ?? "–"))]);
}
