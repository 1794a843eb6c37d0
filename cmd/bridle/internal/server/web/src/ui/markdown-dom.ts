import type { Token } from "markdown-it";
import "./copy";
import type { Context } from "./component";
import { parseSafeUrl } from "./text";

// Tokens become DOM nodes directly. No text is parsed as HTML, and no element that loads a resource is created.

const plainTags = new Set([
  "p",
  "blockquote",
  "ul",
  "ol",
  "li",
  "table",
  "thead",
  "tbody",
  "tr",
  "th",
  "td",
  "strong",
  "em",
  "s",
]);

function createElement(tag: string, className = "", ...children: (Node | string)[]): HTMLElement {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function makeScrollable(node: HTMLElement): HTMLElement {
  node.tabIndex = 0;
  return node;
}

function getAttribute(token: Token, name: string): string {
  return String(token.attrGet(name) ?? "");
}

function createLink(address: string): HTMLElement {
  const url = parseSafeUrl(address);
  if (!url) return createElement("span");
  return Object.assign(createElement("a"), { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" });
}

function createContainer(token: Token): HTMLElement {
  if (token.type === "link_open") return createLink(getAttribute(token, "href"));
  // A reply's headings are styled by their level, but are all h2, one level below the chat's title.
  if (token.type === "heading_open") return createElement("h2", token.tag);
  const node = createElement(
    plainTags.has(token.tag) ? token.tag : "span",
    getAttribute(token, "style").replace("text-align:", "align-"),
  );
  if (getAttribute(token, "start")) node.setAttribute("start", getAttribute(token, "start"));
  return node;
}

function createCodeBlock(token: Token, context: Context): HTMLElement {
  const copy = Object.assign(document.createElement("bridle-copy"), { context });
  const bar = createElement("div", "code-bar", createElement("span", "", token.info.trim().split(/\s/)[0] ?? ""), copy);
  const code = createElement("code", "", token.content.replace(/\n$/, ""));
  copy.text = () => code.textContent;
  const block = createElement("div", "code", bar, makeScrollable(createElement("pre", "", code)));
  block.part.add("code");
  return block;
}

function createLeaf(token: Token, context: Context): Node | string {
  switch (token.type) {
    case "fence":
    case "code_block":
      return createCodeBlock(token, context);
    case "code_inline":
      return createElement("code", "", token.content);
    case "softbreak":
    case "hardbreak":
      return createElement("br");
    case "hr":
      return createElement("hr");
    case "image": {
      const node = createLink(getAttribute(token, "src"));
      node.append([context.t("image"), token.content].filter(Boolean).join(": "));
      return node;
    }
    default:
      return token.content;
  }
}

function createTableScroller(table: HTMLElement, { t }: Context): HTMLElement {
  const scroller = makeScrollable(createElement("div", "table", table));
  scroller.setAttribute("role", "group");
  scroller.setAttribute("aria-label", t("table"));
  return scroller;
}

/** Replaces the `[ ]` or `[x]` at the start of a list item with a checkbox. */
function insertTaskCheckbox(item: HTMLElement, { t }: Context): void {
  const text = (item.firstChild instanceof HTMLParagraphElement ? item.firstChild : item).firstChild;
  if (!(text instanceof Text) || !/^\[[ xX]\] /.test(text.data)) return;
  const isChecked = text.data[1] !== " ";
  const checkbox = Object.assign(document.createElement("input"), { type: "checkbox", defaultChecked: isChecked, tabIndex: -1 });
  checkbox.setAttribute("aria-label", t(isChecked ? "taskDone" : "taskOpen"));
  checkbox.disabled = true;
  text.deleteData(0, "[ ] ".length);
  text.before(checkbox);
  item.classList.add("task");
}

/** A cell cannot contain a newline, so models write `<br>`. */
function splitAtBreakTags(text: string): (Node | string)[] {
  return text.split(/(<br\s*\/?>)/i).map((part, index) => (index % 2 ? createElement("br") : part));
}

export function renderTokens(tokens: Token[], context: Context, isInCell = false): DocumentFragment {
  const root = document.createDocumentFragment();
  const openElements: HTMLElement[] = [];
  for (const token of tokens) {
    const parent = openElements.at(-1) ?? root;
    if (token.hidden) continue;
    if (token.type === "inline") {
      parent.append(renderTokens(token.children ?? [], context, parent instanceof HTMLTableCellElement));
    } else if (token.type === "text" && isInCell) {
      parent.append(...splitAtBreakTags(token.content));
    } else if (token.nesting === 0) {
      parent.append(createLeaf(token, context));
    } else if (token.nesting < 0) {
      if (parent instanceof HTMLLIElement) insertTaskCheckbox(parent, context);
      openElements.pop();
    } else {
      const node = createContainer(token);
      parent.append(token.tag === "table" ? createTableScroller(node, context) : node);
      openElements.push(node);
    }
  }
  return root;
}

/** Updates the children of `parent`, from `startIndex`, to match those of `source`. Equal nodes keep their selection and scroll position. */
export function patchChildren(parent: Node, source: Node, startIndex = 0): void {
  const oldNodes = [...parent.childNodes].slice(startIndex);
  const newNodes = [...source.childNodes];
  newNodes.forEach((node, i) => {
    const current = oldNodes[i];
    if (!current) parent.appendChild(node);
    else if (current instanceof Text && node instanceof Text) patchText(current, node.data);
    else if (!current.cloneNode().isEqualNode(node.cloneNode())) current.replaceWith(node);
    else if (current.nodeName !== "BRIDLE-COPY" && !current.isEqualNode(node)) patchChildren(current, node);
  });
  for (const node of oldNodes.slice(newNodes.length)) node.remove();
}

function patchText(node: Text, text: string): void {
  if (!text.startsWith(node.data)) node.data = text;
  else if (text.length > node.length) node.appendData(text.slice(node.length));
}
