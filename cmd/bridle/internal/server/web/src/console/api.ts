import type { components } from "../client/openapi.generated";

type Schemas = components["schemas"];

export type AgentStatus = Schemas["AgentStatus"];
export type AgentStatusList = Schemas["AgentStatusList"];
export type ComponentHealth = Schemas["ComponentHealth"];
export type Estimate = Schemas["Estimate"];
export type Fact = Schemas["Fact"];
export type Figures = Schemas["Figures"];
export type FileProblem = Schemas["FileProblem"];
export type Outcome = Schemas["Outcome"];
export type Overview = Schemas["Overview"];
export type PersonaPermissions = Schemas["PersonaPermissions"];
export type RunDetails = Schemas["RunDetails"];
export type RunList = Schemas["OperatorRunList"];
export type RunSummary = Schemas["OperatorRun"];
export type Spending = Schemas["Spending"];
export type Step = Schemas["Step"];
export type ToolPermission = Schemas["ToolPermission"];
export type VariantComparison = Schemas["VariantComparison"];
export type VariantFigures = Schemas["VariantFigures"];
