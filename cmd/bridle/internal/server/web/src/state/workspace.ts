import type { User } from "../client/client";
import { StorageItem } from "./storage";

/** A tab keeps its own choice, and a new tab starts with the latest choice in any tab. */
function listStorageItems(server: string, user: User): StorageItem[] {
  const key = `bridle workspace ${JSON.stringify([server, user.id])}`;
  return [new StorageItem("sessionStorage", key), new StorageItem("localStorage", key)];
}

/** Returns the workspace that `user` last selected, if they still belong to it, and otherwise their first. */
export function loadWorkspace(server: string, user: User | null | undefined): string | undefined {
  const stored = user ? listStorageItems(server, user).map((item) => item.get()) : [];
  return stored.find((name) => name && user?.workspaces?.includes(name)) ?? user?.workspaces?.[0];
}

export function saveWorkspace(server: string, user: User, workspace: string): void {
  for (const item of listStorageItems(server, user)) item.set(workspace);
}
