// The only way in which data reaches the document: as text nodes, never as markup.
/* global amount, printable */
/* exported badge, block, button, code, el, facts, fill, gradually, note, opening, sentences, table */

// el("p.note", { onclick, style: { left }, title }, children...). Children may be nested, or false.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const hasAttributes = children[0] && Object.getPrototypeOf(children[0]) === Object.prototype;
  for (const [key, value] of Object.entries(hasAttributes ? children.shift() : {})) {
    if (key === "style") Object.assign(element.style, value);
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else element.setAttribute(key, printable(value));
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) element.append(child instanceof Node ? child : printable(child));
  }
  return element;
}

function button(label, onclick) {
  return el("button.control", { type: "button", onclick }, label);
}

function code(text) {
  return el("code", String(text));
}

function note(...children) {
  return el("p.note", children);
}

// The tone is good, bad, doubtful or plain.
function badge(text, tone = "plain") {
  return el(`span.badge.${tone}`, String(text));
}

// What a part of the page has to say, before any detail.
function opening(subject, headline, ...more) {
  return el("header", el("p.subject", subject), el("h1", headline), more);
}

function block(title, ...children) {
  return el("section.block", el("h2", title), children);
}

function sentences(texts) {
  return texts.length > 0 && el("ul.sentences", texts.map(text => el("li", [text])));
}

// Pairs of a term and a value. Those without a value are left out.
function facts(...pairs) {
  return el("dl", pairs.filter(pair => pair[1]).map(([term, value]) => [el("dt", term), el("dd", [value])]));
}

// Puts the first few items in the list, and returns a button that adds more.
function gradually(list, items, first, draw) {
  let shown = 0;
  const more = button("", () => {
    const next = show(Math.max(2 * first, shown))[0].querySelector("a");
    if (next) next.focus();
  });
  more.classList.add("more");
  function show(count) {
    const drawn = items.slice(shown, shown + count).map((item, i) => draw(item, shown + i));
    drawn.forEach(element => list.append(element));
    shown += drawn.length;
    fill(more, `Show more (${amount(items.length - shown)} left)`).hidden = shown === items.length;
    return drawn;
  }
  show(items.length <= first + 2 ? items.length : first); // A button would save no room.
  return more;
}

// A column is [heading, the cell of an item, classes such as ".number"].
function table(items, columns, first = 20) {
  if (!items.length) return false;
  const body = el("tbody");
  const more = gradually(body, items, first,
    item => el("tr", columns.map(([, cell, classes = ""]) => el(`td${classes}`, [cell(item)]))));
  const headings = columns.map(([heading, , classes = ""]) => el(`th${classes}`, { scope: "col" }, heading));
  return el("div", el("div.scrolls", el("table", el("thead", el("tr", headings)), body)), more);
}
