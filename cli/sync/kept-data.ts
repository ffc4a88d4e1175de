import type { ObjectName } from "../../core/model/pod";

/** For claims whose data a `--delete --volumes` did not get to. The namespace is always named: the command deletes. */
export function keptDataNotes(claims: ObjectName[]): string[] {
  return [...Map.groupBy(claims, ({ namespace }) => namespace)].map(([namespace, own]) => {
    const command = `podwright sync --delete --volumes -n ${namespace} ${own.map(({ name }) => `pvc/${name}`).join(" ")}`;
    return `the data of claims stays, and will not go by itself. Once their pods are gone, run: ${command}`;
  });
}
