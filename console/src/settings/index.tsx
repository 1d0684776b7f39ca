export default (_: { section: string }) => null;
