import type { Labels } from "../ui/labels";

/** An error that the UI shows as `label`. */
export class LabelledError extends Error {
  constructor(readonly label: keyof Labels) {
    super(label);
  }
}
