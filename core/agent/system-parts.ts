import { frontDoorPart } from "../ingress/part";
import type { FrontDoorSetup } from "../model/route";
import type { Catalog } from "../sources/catalog";

/** systemPartsOf lists all that a node may run for itself. */
export function systemPartsOf({ frontDoor }: { frontDoor: FrontDoorSetup }): Catalog["systemParts"] {
  return [frontDoorPart(frontDoor)];
}
