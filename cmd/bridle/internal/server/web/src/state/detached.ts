import type { Bridle } from "../client/client";
import type { Turn } from "./turn";

const pollInterval = 2000;

/** Watches the approvals of runs that have ended, for which no event stream is open. */
export class DetachedApprovalPoller {
  private timer?: number;
  private isClosed = false;

  constructor(
    private readonly client: Bridle,
    private readonly getTurns: () => readonly Turn[],
    private readonly reload: () => Promise<void>,
  ) {}

  /** Polls until no such approval is pending. */
  schedulePoll(): void {
    if (this.isClosed || this.timer || !this.listWatchedTurns().length) return;
    this.timer = window.setTimeout(() => {
      void this.pollRuns().then(() => {
        this.timer = undefined;
        this.schedulePoll();
      });
    }, pollInterval);
  }

  /** Calls `reload` if a watched approval has been closed. After a failure, the next poll retries. */
  async pollRuns(): Promise<void> {
    const hasChanged = async ({ id, approvals }: Turn) => (await this.client.run(id)).approvals.length !== approvals.length;
    try {
      if (!document.hidden && (await Promise.all(this.listWatchedTurns().map(hasChanged))).includes(true)) await this.reload();
    } catch {
      // The session's periodic refresh reports a deleted conversation or an expired sign-in.
    }
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  private listWatchedTurns(): Turn[] {
    return this.getTurns().filter((turn) => turn.finishedRun && turn.approvals.length);
  }
}
