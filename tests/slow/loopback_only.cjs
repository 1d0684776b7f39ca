// For `node --require`: the conformance suite's servers would listen on every interface.
// A host given to `listen` would make it asynchronous, and the suite reads the port at once.
const { Server } = require("node:net");
const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (address, port, family, ...rest) {
  return bind.call(this, address ?? "127.0.0.1", port, address ? family : 4, ...rest);
};
