import type { Container, RestartRule } from "../../model/pod";
import type { Field } from "../field";
import { checkChoice } from "./rules";

const MAX_RULES = 20;
const MAX_EXIT_CODES = 255;

/** Checks a container's own `restartPolicy` and `restartPolicyRules`. */
export function checkRestarts(container: Field<Container>, sidecar: boolean): void {
  const [policy, list] = [container.get("restartPolicy"), container.get("restartPolicyRules")];
  const rules = list.items();
  checkChoice(policy, ["Always", "OnFailure", "Never"]);
  if (rules.length > 0 && !policy.present)
    policy.error("is required with restartPolicyRules. Add Never to restart only by the rules", list.line);
  if (rules.length > MAX_RULES) list.error(`are too many. Keep ${MAX_RULES}`);
  for (const rule of rules) checkRule(rule, sidecar);
}

function checkRule(rule: Field<RestartRule>, sidecar: boolean): void {
  const [action, exitCodes] = [rule.get("action"), rule.get("exitCodes")];
  if (action.value === "RestartAllContainers")
    action.refuse("RestartAllContainers is not supported. Use Restart, which restarts only this container");
  else if (sidecar) rule.error("is not allowed on a sidecar, which restarts after every exit. Remove it");
  else checkChoice(action, ["Restart"]);
  if (!exitCodes.present) exitCodes.error("is required. Add it, such as {operator: In, values: [42]}");
  checkChoice(exitCodes.get("operator"), ["In", "NotIn"]);
  const values = exitCodes.get("values");
  if (values.items().length > MAX_EXIT_CODES) values.error(`are too many. Keep ${MAX_EXIT_CODES}`);
}
