// Package recipes holds the code of the pages in docs/recipes, with tests that show
// each recipe doing its job. Copy what you need.
package recipes
