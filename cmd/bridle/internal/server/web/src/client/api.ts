import type { components } from "./openapi.generated";

type Schemas = components["schemas"];

/** A JSON value. An integer too large for a number is a bigint, so that it keeps its digits. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export interface Page<T> {
  items: T[];
  next: string | null;
}

export type Account = Schemas["Account"];
export type Agent = Schemas["Agent"];
export type Answer = Schemas["Answer"];
export type Approval = Schemas["Approval"];
export type Attachment = Schemas["Attachment"];
export type Call = Schemas["Call"];
export type Citation = Schemas["Citation"];
export type Command = Schemas["Command"];
export type Connection = Schemas["Connection"];
export type Conversation = Schemas["Conversation"];
export type ConversationParams = Schemas["NewConversation"];
export type ConversationSummary = Schemas["Head"];
export type CreatedConversation = Schemas["CreatedConversation"];
export type Decision = Schemas["Decision"];
export type Entry = Schemas["Entry"];
export type Feedback = Schemas["Feedback"];
export type Image = Schemas["Image"];
export type Input = Schemas["Message"]["input"];
export type Me = Schemas["Me"];
export type Question = Schemas["Question"];
export type Run = Schemas["Run"];
export type Status = Schemas["RunStatus"];
export type Usage = Schemas["Usage"];
export type User = Schemas["User"];

/** The payload of each event type: the server's, and two that the client emits. */
export interface EventData extends Required<Schemas["EventData"]> {
  /** The client has connected or reconnected, and the reply in progress restarts from its first delta. */
  "stream.opened": null;
  /** The connection was lost, and the client will reconnect. */
  "stream.lost": null;
}

export type RunEvent = { [T in keyof EventData]: { type: T; data: EventData[T] } }[keyof EventData];

/** @deprecated Use ConversationSummary. */
export type Head = ConversationSummary;
/** @deprecated Use ConversationParams. */
export type Opening = ConversationParams;
