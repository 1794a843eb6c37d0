import type { LitElement, ReactiveController } from "lit";

/** Calls `restoreFocus` when a render removes the focused element, as when a completed sign-in removes its card. */
export class FocusRecovery implements ReactiveController {
  private focused?: Element;

  constructor(
    private readonly host: LitElement,
    private readonly restoreFocus: () => void,
  ) {
    host.addController(this);
  }

  hostConnected(): void {
    this.host.renderRoot.addEventListener("focusin", this.handleFocusIn);
    this.host.renderRoot.addEventListener("focusout", this.scheduleCheck);
  }

  hostUpdated(): void {
    if (this.focused) this.scheduleCheck();
  }

  private readonly handleFocusIn = ({ target }: Event) => {
    this.focused = target as Element;
  };

  /** The check runs in a later task, after child components have rendered. */
  private readonly scheduleCheck = () => {
    setTimeout(() => {
      const { focused } = this;
      if (!focused || this.host.shadowRoot?.activeElement) return;
      this.focused = undefined;
      if (!focused.isConnected && document.activeElement === document.body) this.restoreFocus();
    });
  };
}
