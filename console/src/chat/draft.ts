export const forgetDrafts = () => {};
