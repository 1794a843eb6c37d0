import { html, nothing, type PropertyValues } from "lit";
import { property, state } from "lit/decorators.js";
import type { Feedback, Run } from "../client/client";
import { defineElement, Component } from "./component";
import { renderIcon } from "./icons";
import { renderError } from "./text";

const maxCommentLength = 4000;

/** Rates a run. A rating is saved at once, and a comment may follow. Pressing the current rating removes it. */
@defineElement("bridle-feedback")
export class FeedbackButtons extends Component {
  @property({ attribute: false }) run!: Run;
  @state() private step?: "comment" | "thanks";
  @state() private error: unknown;

  private saveQueue = Promise.resolve();

  protected override updated(changed: PropertyValues): void {
    if (!changed.has("step")) return;
    if (this.step === "comment") this.querySelector("form")?.scrollIntoView({ block: "nearest" });
    else if (changed.get("step") === "comment") this.querySelector<HTMLElement>("[aria-pressed=true]")?.focus();
  }

  /** Requests are sent in call order, so the latest click stands. */
  private saveFeedback(feedback: Feedback | undefined, nextStep: FeedbackButtons["step"]): void {
    const { thread } = this.context.session;
    this.saveQueue = this.saveQueue.then(async () => {
      try {
        await thread.setFeedback(this.run.id, feedback);
        [this.step, this.error] = [nextStep, undefined];
      } catch (error) {
        this.error = error;
      }
    });
  }

  protected override render(): unknown {
    const { t } = this.context;
    const { feedback } = this.run;
    const renderRating = (rating: Feedback["rating"]) => {
      const name = rating === "up" ? "thumbUp" : "thumbDown";
      const isPressed = feedback?.rating === rating;
      return html`<button
        class="copy"
        part="feedback"
        aria-label=${t(name)}
        title=${t(name)}
        aria-pressed=${isPressed}
        @click=${() => (isPressed ? this.saveFeedback(undefined, undefined) : this.saveFeedback({ rating }, "comment"))}
      >
        ${renderIcon(name)}
      </button>`;
    };
    return html`${renderRating("up")}${renderRating("down")}
      <span class="thanks" aria-live="polite">${this.step === "thanks" ? t("feedbackThanks") : nothing}</span>
      ${this.step === "comment" && feedback ? this.renderCommentForm(feedback) : nothing} ${renderError(t, this.error)}`;
  }

  private renderCommentForm({ rating }: Feedback): unknown {
    const { t } = this.context;
    const handleSubmit = (event: SubmitEvent) => {
      event.preventDefault();
      this.saveFeedback({ rating, comment: this.querySelector("textarea")?.value }, "thanks");
    };
    return html`<form class="editor" @submit=${handleSubmit}>
      <textarea
        rows="2"
        dir="auto"
        maxlength=${maxCommentLength}
        aria-label=${t("feedbackComment")}
        placeholder=${t(rating === "up" ? "feedbackPromptUp" : "feedbackPromptDown")}
      ></textarea>
      <div class="editor-actions">
        <button type="button" class="button" part="button" @click=${() => (this.step = "thanks")}>${t("feedbackSkip")}</button>
        <button class="button primary" part="button">${t("feedbackSend")}</button>
      </div>
    </form>`;
  }
}
