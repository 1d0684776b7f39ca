var l=e=>null;export{l as default};
