// Change a part of the page in place. A node that stays keeps its focus, its scroll position, its
// selected text and whether it is open, all of which replacing it would lose.

// Attributes that the reader's actions set, and that an update must leave alone.
const READERS_ATTRIBUTES = new Set(["open", "data-overflow"]);

/** Return what identifies a node among its siblings. Nodes with equal keys are matched in order. */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const name = node.id || (node.dataset.key ?? node.cells?.[0]?.textContent ?? node.classList[0]);
  return `${node.nodeName} ${name}`;
}

/**
 * Make the children of `parent` equal to `fresh`, reusing the nodes that it has.
 * Nodes that overlap the range `selected` are neither rewritten, moved nor removed.
 */
function patchChildren(parent, fresh, selected = null) {
  const isSelected = (node) => selected?.intersectsNode(node);
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const wanted = [...fresh].map((next) => {
    const node = unused.get(keyOf(next))?.shift();
    if (!node) return next;
    if (node instanceof Element) {
      if (!node.isEqualNode(next)) patchElement(node, next, selected);
    } else if (node.data !== next.data && !isSelected(node)) node.data = next.data;
    return node;
  });
  for (const node of [...unused.values()].flat()) if (!isSelected(node)) node.remove();

  // Moving a node resets its state too, so the others move around one that has any.
  const mustStay = (node) => isSelected(node) || node.contains(document.activeElement) || node.matches?.("section, details, .scroll");
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place || (node.parentNode === parent && mustStay(node))) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function patchElement(node, next, selected) {
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (READERS_ATTRIBUTES.has(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, next.childNodes, selected);
}

/** Return the range of the text that the reader has selected, or null. */
function selectedRange() {
  const selection = getSelection();
  return selection.isCollapsed ? null : selection.getRangeAt(0);
}
