import { html, nothing } from "lit";
import type { Citation } from "../client/client";
import type { Context } from "./component";
import { renderIcon } from "./icons";
import "./markdown";

/** Renders each cited document as a collapsible row that opens its passages. */
export function renderCitations(context: Context, citations: Citation[] = []): unknown {
  const { t } = context;
  const documents = [...new Set(citations.map((citation) => citation.document))];
  if (!documents.length) return nothing;
  return html`<div class="sources" part="sources" role="group" aria-label=${t("sources")}>
    <p class="muted" aria-hidden="true">${t("sources")}</p>
    ${documents.map((path) =>
      renderDocument(
        context,
        path,
        citations.filter((citation) => citation.document === path),
      ),
    )}
  </div>`;
}

function renderDocument(context: Context, path: string, passages: Citation[]): unknown {
  const { t } = context;
  // Only a Markdown file's passages contain markup.
  const renderPassage = (text: string) =>
    /\.(md|markdown|mdx)$/i.test(path) ? html`<bridle-markdown .context=${context} .text=${text}></bridle-markdown>` : text;
  const title = passages.find((passage) => passage.title)?.title ?? path;
  return html`<details class="disclosure" part="citation">
    <summary>${renderIcon("document")}<span class="name" dir="auto">${title}</span>${renderIcon("chevron")}</summary>
    <div class="disclosure-body">
      ${passages.map(
        ({ page, heading, text }) =>
          html`<figure>
            <figcaption class="muted">
              <code>${path}</code
              >${page ? ` · ${t("page", { page })}` : nothing}${heading ? html` · <bdi>${heading}</bdi>` : nothing}
            </figcaption>
            <blockquote dir="auto">${renderPassage(text)}</blockquote>
          </figure>`,
      )}
    </div>
  </details>`;
}
