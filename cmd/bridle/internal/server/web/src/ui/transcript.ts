import { html, nothing, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import { guard } from "lit/directives/guard.js";
import { repeat } from "lit/directives/repeat.js";
import type { Draft, Thread } from "../state/thread";
import type { Turn } from "../state/turn";
import { renderIconButton } from "./icons";
import { defineElement, Component } from "./component";
import { renderTurn, renderUserMessage, renderBusyIndicator } from "./turn";

/** The distance from the top, in pixels, at which earlier turns are loaded. */
const loadEarlierThreshold = 600;

/** The turns of a conversation. It scrolls to the end automatically until the user scrolls up. */
@defineElement("bridle-transcript")
export class Transcript extends Component {
  @property({ attribute: false }) thread!: Thread;
  @property({ attribute: false }) targetRunId?: string;
  @property({ attribute: false }) turns: readonly Turn[] = [];
  @property({ attribute: false }) pendingDraft?: Draft;
  @state() private autoScroll = true;

  private scroller?: Element;
  private lastScrollTop = 0;
  /** The user has toggled a <details> element, so the next resize must not scroll. */
  private detailsToggled = false;
  /** An element to keep at `offset` pixels from the top of the scroller after the next layout. */
  private anchor?: { runId: string; offset: number };
  private readonly resizeObserver = new ResizeObserver(() => {
    if (this.anchor) this.scrollToAnchor();
    else if (this.detailsToggled) [this.autoScroll, this.detailsToggled] = [this.isAtEnd, false];
    else if (this.autoScroll) this.scrollToEnd();
  });

  /** Leaving the document, as during a suspension, resets the scroll position. */
  override connectedCallback(): void {
    super.connectedCallback();
    this.scroller?.scrollTo({ top: this.lastScrollTop });
  }

  protected override firstUpdated(): void {
    this.scroller = this.querySelector(".scroller") ?? undefined;
    for (const box of this.querySelectorAll(".scroller, .scroller > .column")) this.resizeObserver.observe(box);
  }

  protected override willUpdate(changed: PropertyValues): void {
    if (changed.has("pendingDraft") && this.pendingDraft) this.autoScroll = true;
    const firstId = (changed.get("turns") as Turn[] | undefined)?.[0]?.id;
    if (changed.has("targetRunId") && this.targetRunId) {
      this.anchor = { runId: this.targetRunId, offset: 16 };
      requestAnimationFrame(() => this.scrollToAnchor());
    } else if (firstId && this.turns.findIndex((turn) => turn.id === firstId) > 0 && !this.autoScroll) {
      this.anchor = { runId: firstId, offset: this.measureOffset(firstId) };
    }
  }

  private measureOffset(runId: string): number {
    const turn = this.querySelector(`[data-run="${CSS.escape(runId)}"]`);
    return turn && this.scroller ? turn.getBoundingClientRect().top - this.scroller.getBoundingClientRect().top : 0;
  }

  private scrollToAnchor(): void {
    if (!this.anchor) return;
    this.scroller?.scrollBy({ top: this.measureOffset(this.anchor.runId) - this.anchor.offset });
    [this.anchor, this.thread.targetRunId, this.autoScroll] = [undefined, undefined, this.isAtEnd];
    this.lastScrollTop = this.scroller?.scrollTop ?? 0;
  }

  private readonly loadEarlierTurns = () => this.context.session.runAction(() => this.thread.loadEarlierTurns());

  private scrollToEnd(): void {
    this.autoScroll = true;
    this.scroller?.scrollTo({ top: this.scroller.scrollHeight });
    this.lastScrollTop = this.scroller?.scrollTop ?? 0;
  }

  private get isAtEnd(): boolean {
    const { scrollTop = 0, scrollHeight = 0, clientHeight = 0 } = this.scroller ?? {};
    return scrollHeight - scrollTop - clientHeight < 24;
  }

  private readonly handleScroll = () => {
    const top = this.scroller?.scrollTop ?? 0;
    if (this.isAtEnd) this.autoScroll = true;
    else if (top < this.lastScrollTop) this.autoScroll = false;
    if (top < Math.min(this.lastScrollTop, loadEarlierThreshold) && this.thread.earlierCursor) void this.loadEarlierTurns();
    this.lastScrollTop = top;
  };

  private readonly handleClick = ({ target }: Event) => {
    this.detailsToggled = Boolean((target as Element).closest("summary"));
  };

  protected override render(): unknown {
    const { context, turns, pendingDraft } = this;
    const { t } = context;
    return html`<div class="scroller" tabindex="0" role="group" aria-label=${t("conversation")} @scroll=${this.handleScroll}>
        <div class="column ${this.thread.activeTurn ? "has-active-run" : ""}" part="transcript" @click=${this.handleClick}>
          ${this.thread.earlierCursor ? html`<button class="button load-earlier" @click=${this.loadEarlierTurns}>${t("earlier")}</button>` : nothing}
          ${repeat(
            turns,
            ({ id }) => id,
            (turn) => guard([context, turn], () => renderTurn(context, turn)),
          )}
          ${pendingDraft ? html`<div class="turn">${renderUserMessage(this.context, pendingDraft)}${renderBusyIndicator(t)}</div>` : nothing}
        </div>
      </div>
      ${this.autoScroll ? nothing : renderIconButton("down", t("latest"), () => this.scrollToEnd(), "scroll-to-end")}`;
  }
}
