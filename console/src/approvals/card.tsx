import type { Approval } from "../api/types";

export const ApprovalCard = (_: { approval: Approval; onDecided?: () => void }) => null;
