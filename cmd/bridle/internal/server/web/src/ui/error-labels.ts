import type { Labels } from "./labels";

/** The label for each code of a failed request. A code that maps to null has a `detail` that says what to correct. */
export const requestErrorLabels: Partial<Record<string, keyof Labels | null>> = {
  invalid_request: null,
  too_large: null,
  budget_exhausted: "errorUploadBudget",
  unauthorized: "tokenUnavailable",
  forbidden: "errorForbidden",
  not_found: "errorNotFound",
  busy: "errorBusy",
  too_late: "errorTooLate",
  rate_limited: "errorRateLimited",
  too_many_runs: "errorOverloaded",
  queue_full: "errorOverloaded",
};

/** The label for each code of a failed run. */
export const runErrorLabels: Partial<Record<string, keyof Labels>> = {
  model_unavailable: "reasonUnavailable",
  model_rate_limited: "reasonUnavailable",
  source_unavailable: "reasonSource",
  context_overflow: "reasonTooLong",
  output_limit: "reasonReplyTooLong",
  model_blocked: "reasonBlocked",
  sign_in_expired: "reasonSignIn",
  token_expired: "reasonSignIn",
  persona_gone: "reasonAccess",
};
