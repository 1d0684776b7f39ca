export const SignIn = (_: { agent: string }) => null;
