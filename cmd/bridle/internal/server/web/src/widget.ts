// Defines <bridle-chat>. If the script's own tag has data-mode, it also adds one, with the tag's data-* as its attributes.
import { currentScript, scriptServer } from "./ui/chat";

function insertChat(tag: HTMLScriptElement): void {
  const chat = document.createElement("bridle-chat");
  chat.setAttribute("server", scriptServer);
  for (const { name, value } of tag.attributes)
    if (name.startsWith("data-")) chat.setAttribute(name.slice("data-".length), value);
  if (document.body.contains(tag) && tag.dataset.mode !== "launcher") tag.after(chat);
  else document.body.append(chat);
}

const tag = currentScript;
if (tag?.dataset.mode) {
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", () => insertChat(tag));
  else insertChat(tag);
}
