export const Chat = (_: { id?: string }) => null;
