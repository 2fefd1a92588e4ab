// Users' text only ever becomes a text node or an attribute's value. Nothing here parses markup.

export type Child = Node | string | false | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined>;

export function h(tag: string, attributes: Attributes = {}, ...children: Child[]): Element {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): Element {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element: Element, attributes: Attributes, children: Child[]): Element {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  const add = (child: Child): void => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child) element.append(child);
  };
  add(children);
  return element;
}

/** Makes `root` show `children` while keeping its elements, so that focus, selection and scrolling survive. */
export function render(root: Element, ...children: Child[]): void {
  const focused = document.activeElement;
  updateChildren(root, h("div", {}, children));
  // An element that is moved loses focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** Elements with the same `data-key`, or failing that the same tag and order, are the same element. */
function identity(node: Node): string {
  return `${node.nodeName} ${(node instanceof Element && node.getAttribute("data-key")) || ""}`;
}

function updateChildren(current: Node, wanted: Node): void {
  const unused = new Map<string, ChildNode[]>();
  for (const node of [...current.childNodes].reverse()) {
    const alike = unused.get(identity(node)) ?? [];
    alike.push(node);
    unused.set(identity(node), alike);
  }
  const nodes = [...wanted.childNodes].map((node) => update(unused.get(identity(node))?.pop(), node));
  for (const node of [...unused.values()].flat()) node.remove();
  let next = current.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else current.insertBefore(node, next);
  }
}

function update(current: ChildNode | undefined, wanted: ChildNode): ChildNode {
  if (!current) return wanted;
  if (current.isEqualNode(wanted)) return current;
  if (current instanceof Element && wanted instanceof Element) {
    for (const name of current.getAttributeNames()) if (!wanted.hasAttribute(name)) current.removeAttribute(name);
    for (const { name, value } of wanted.attributes) {
      if (current.getAttribute(name) !== value) current.setAttribute(name, value);
    }
    updateChildren(current, wanted);
  } else {
    current.nodeValue = wanted.nodeValue;
  }
  return current;
}
