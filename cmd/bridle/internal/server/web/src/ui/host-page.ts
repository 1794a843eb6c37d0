// How the element coexists with the page that embeds it.
import type { Token } from "../client/client";

/** What the host page shows, or a function that returns it when a message is sent. */
export type PageContext = object | null | undefined | (() => object | null | undefined);

export function readPageContext(context: PageContext): object | undefined {
  return (typeof context === "function" ? (context as () => object | null | undefined)() : context) ?? undefined;
}

/** Returns a token function that calls the global function at `path`, such as "app.getToken", which may be defined later. */
export function createGlobalTokenFunction(path: string): Token {
  return () => {
    const names = path.split(".");
    const owner = names.slice(0, -1).reduce<unknown>((object, name) => Reflect.get(Object(object) as object, name), window);
    const getToken: unknown = Reflect.get(Object(owner) as object, names.at(-1) ?? "");
    if (typeof getToken === "function") return Reflect.apply(getToken, owner, []) as string | undefined;
    const error = new TypeError(`bridle-chat: token-function names window.${path}, which is not a function`);
    console.error(error);
    throw error;
  };
}

/**
 * Keeps key events inside `element` from the host page's listeners, which see `element` as the target and so do not
 * recognise a text field. Each event is stopped before it reaches the document, and a copy that cannot leave the shadow
 * root is dispatched in its place. Tab passes, since the host may have a focus trap.
 */
export function isolateKeyEvents(element: HTMLElement, signal: AbortSignal): void {
  const replaceEvent = (event: KeyboardEvent) => {
    const path = event.composedPath();
    if (event.key === "Tab" || path.indexOf(element) < 1) return;
    event.stopImmediatePropagation();
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- the composer reads keyCode
    const { key, code, keyCode, repeat, isComposing, altKey, ctrlKey, metaKey, shiftKey } = event;
    const init = { key, code, keyCode, repeat, isComposing, altKey, ctrlKey, metaKey, shiftKey, bubbles: true, cancelable: true };
    if (!path[0]?.dispatchEvent(new KeyboardEvent(event.type, init))) event.preventDefault();
  };
  for (const type of ["keydown", "keypress", "keyup"] as const) {
    window.addEventListener(type, replaceEvent, { capture: true, signal });
    element.addEventListener(type, replaceEvent, { capture: true, signal }); // for a host that has a closed shadow root
  }
}
