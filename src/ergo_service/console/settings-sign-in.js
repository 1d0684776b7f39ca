import{a,b,c}from"./shared-settings-sign-in.js";import"./shared-settings-trial.js";import"./shared-ui-text.js";import"./shared-runtime.js";export{c as SignIn,b as SignInMethods,a as testAgent};
