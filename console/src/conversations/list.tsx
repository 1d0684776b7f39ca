export const ConversationList = () => null;
