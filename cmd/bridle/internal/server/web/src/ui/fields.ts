import { html, nothing, type TemplateResult } from "lit";
import type { Translate } from "./labels";
import { formatName } from "./text";

/** The subset of JSON Schema that MCP allows in a form: an object of primitives and enums. */
export interface Schema {
  type?: string;
  title?: string;
  description?: string;
  default?: unknown;
  format?: string;
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
  enum?: unknown[];
  enumNames?: string[];
  const?: unknown;
  oneOf?: Schema[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
}

const inputTypes: Record<string, string> = { email: "email", uri: "url", date: "date", "date-time": "datetime-local" };

function getChoices(schema: Schema = {}): { value: unknown; title: string }[] | undefined {
  return (
    schema.enum?.map((value, i) => ({ value, title: schema.enumNames?.[i] ?? String(value) })) ??
    (schema.oneOf ?? schema.anyOf)?.map((option) => ({ value: option.const, title: option.title ?? String(option.const) }))
  );
}

function isNumeric({ type }: Schema): boolean {
  return type === "number" || type === "integer";
}

/** Returns T for `anyOf: [T, null]`, which is how Pydantic declares an optional field. */
function unwrapNullable(schema: Schema): Schema {
  const others = schema.anyOf?.filter(({ type }) => type !== "null");
  return schema.anyOf?.length === 2 && others?.length === 1 ? { ...schema, anyOf: undefined, ...others[0] } : schema;
}

/** Controls are named by index, since a property's name could shadow a member of the form element. */
function listFields(form: Schema) {
  return Object.entries(form.properties ?? {}).map(([key, schema], i) => ({
    key,
    schema: unwrapNullable(schema),
    name: `field${i}`,
  }));
}

export function renderFields(t: Translate, form: Schema): TemplateResult[] {
  return listFields(form).map(({ key, schema, name }) => {
    const required = form.required?.includes(key) ?? false;
    const title = schema.title ? t("serverText", { text: schema.title }) : formatName(t, key);
    const caption = html`<span>${title} ${required ? nothing : html`<span class="muted">(${t("optional")})</span>`}</span>`;
    const hint = schema.description
      ? html`<small class="muted">${t("serverText", { text: schema.description })}</small>`
      : nothing;
    if (schema.type === "boolean") {
      return html`<label class="choice">
        <input type="checkbox" name=${name} ?checked=${schema.default === true} /><span>${title} ${hint}</span>
      </label>`;
    }
    if (schema.type === "array")
      return html`<fieldset class="field">
        <legend>${caption}</legend>
        ${renderCheckboxes(name, schema)}${hint}
      </fieldset>`;
    const control = getChoices(schema) ? renderSelect(t, name, schema, required) : renderInput(name, schema, required);
    return html`<label class="field">${caption}${control}${hint}</label>`;
  });
}

function renderCheckboxes(name: string, schema: Schema): unknown {
  const defaults: unknown[] = Array.isArray(schema.default) ? schema.default : [];
  return getChoices(schema.items)?.map(
    ({ value, title }, i) =>
      html`<label class="choice"
        ><input type="checkbox" name=${name} value=${i} ?checked=${defaults.includes(value)} />${title}</label
      >`,
  );
}

function renderSelect(t: Translate, name: string, schema: Schema, required: boolean): TemplateResult {
  return html`<select name=${name} ?required=${required}>
    <option value="">${t("choose")}</option>
    ${getChoices(schema)?.map(({ value, title }, i) => html`<option value=${i} ?selected=${value === schema.default}>${title}</option>`)}
  </select>`;
}

function renderInput(name: string, schema: Schema, required: boolean): TemplateResult {
  const type = isNumeric(schema) ? "number" : (inputTypes[schema.format ?? ""] ?? "text");
  const isInteger = schema.type === "integer";
  const isLocalTime = type === "datetime-local" && typeof schema.default === "string";
  return html`<input
    name=${name}
    type=${type}
    value=${isLocalTime ? toLocalTime(schema.default as string) : (schema.default ?? nothing)}
    ?required=${required}
    step=${isInteger ? 1 : "any"}
    min=${type === "number" ? (schema.minimum ?? nothing) : nothing}
    max=${type === "number" ? (schema.maximum ?? nothing) : nothing}
    minlength=${schema.minLength ?? nothing}
    maxlength=${schema.maxLength ?? nothing}
    autocomplete="off"
  />`;
}

function toLocalTime(time: string): string {
  const date = new Date(time);
  date.setMinutes(date.getMinutes() - date.getTimezoneOffset());
  return Number.isNaN(date.getTime()) ? "" : date.toISOString().slice(0, 19);
}

/** Returns the values in `data`, converted to the types that `form` declares. Empty fields are omitted. */
export function readFormValues(form: Schema, data: FormData): Record<string, unknown> {
  const pairs = listFields(form).map(
    ({ key, schema, name }) => [key, parseFieldValue(schema, data.getAll(name) as string[])] as const,
  );
  const isEmpty = (key: string, value: unknown) =>
    value === undefined || (Array.isArray(value) && !value.length && !form.required?.includes(key));
  return Object.fromEntries(pairs.filter(([key, value]) => !isEmpty(key, value)));
}

function parseFieldValue(schema: Schema, texts: string[]): unknown {
  if (schema.type === "boolean") return texts.length > 0;
  if (schema.type === "array") return texts.map((i) => getChoices(schema.items)?.[Number(i)]?.value);
  const [text] = texts;
  if (!text) return undefined;
  const options = getChoices(schema);
  if (options) return options[Number(text)]?.value;
  if (isNumeric(schema)) return /^-?\d+$/.test(text) ? BigInt(text) : Number(text); // a long id keeps its digits
  return schema.format === "date-time" ? new Date(text).toISOString() : text;
}
