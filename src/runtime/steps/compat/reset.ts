import type { ResetRequest } from "../../formats/compat/requests";
import { decideReset } from "../../stack/deletes/decisions";
import { TalosStackError } from "../../support/errors";
import { factsBefore } from "../delete-context";
import type { Handler } from "../handler";
import { MachineAccess } from "./access";
import { removeMachine } from "./remove";
import { whileResetting } from "./resets-under-way";

export const handleReset: Handler<ResetRequest> = (request, context) =>
  whileResetting(request.stack, () =>
    context.log.step("reset", request.name, async () => {
      const { log, roster } = context;
      const access = new MachineAccess(request, context);
      const { label } = access.node;
      const decision = decideReset(request, await factsBefore(request, roster, label), roster);
      if (decision.action === "refuse") throw new TalosStackError(`${label} was not reset: ${decision.reason}.`);
      if (decision.action === "destroy") log.destroying(request.name);
      if (decision.action === "leave")
        log[decision.surprising ? "warn" : "progress"](`${label} is not reset: ${decision.reason}`);
      else await removeMachine(access, request, { ...decision, isDestroy: decision.action === "destroy" });
      return "";
    }),
  );
