import type { OwnName, RoutingTable } from "../model/routing-table";
import { emptyRuleset, type Ruleset } from "./chains";
import { type PolicyRulesInput, policyRules } from "./policy-rules";
import { ownNameRules, type PodLinks, senderRules, serviceRules } from "./service-rules";

/** A Purpose is what the chains of one prefix are for. */
export type Purpose =
  | { kind: "services"; table: RoutingTable; links: PodLinks }
  | { kind: "own name"; name: OwnName }
  | { kind: "senders"; senders: { ip: string; mac: string }[] }
  | ({ kind: "policies" } & PolicyRulesInput)
  | { kind: "nothing" };

/** rulesFor is pure, and every rule that podwright writes comes from it. */
export function rulesFor(prefix: string, purpose: Purpose): Ruleset {
  switch (purpose.kind) {
    case "services":
      return serviceRules(prefix, purpose.table, purpose.links);
    case "own name":
      return ownNameRules(prefix, purpose.name);
    case "senders":
      return senderRules(prefix, purpose.senders);
    case "policies":
      return policyRules(prefix, purpose);
    case "nothing":
      return emptyRuleset();
  }
}
