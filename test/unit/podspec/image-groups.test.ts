import { expect, test } from "bun:test";
import { accountWithGroup, groupsOf } from "../../../core/podspec/image-groups";
import { appWith, podWith } from "../../support/setup-context";

test.each([
  [{}, "app", undefined],
  [{ runAsUser: 7 }, "app:staff", undefined],
  [{}, "app:staff", "app"],
  [{ runAsGroup: 9 }, "", "0"],
  [{ runAsGroup: 9 }, "app", "app"],
  [{ runAsUser: 7, runAsGroup: 9 }, "app", "7"],
])("with %j and USER %j, the groups to look up are those of %p", (securityContext, user, account) => {
  expect(accountWithGroup(podWith({ securityContext }), appWith(), user)).toBe(account);
});

test.each([
  ["app", [77, 78]],
  ["1234", [77, 78]],
  ["999", []],
])("the groups of %s", (account, groups) => {
  const groupFile = "app:x:1234:\nextra:x:77:app\nmore:x:78:bob,app\nno:x:79:apple\nbroken:x::app\n";
  expect(groupsOf(account, "root:x:0:0::/:\napp:x:1234:1234::/:/bin/sh\n", groupFile)).toEqual(groups);
});
