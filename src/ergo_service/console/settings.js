var e=t=>null;export{e as default};
