// Figures writes the generated files of docs/ into the directory given.
package main

import (
	"log"
	"os"
	"path/filepath"
)

func files() map[string]string {
	return map[string]string{"sample.log": sampleLog(), "algorithms.svg": algorithmsPicture()}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: figures DIR")
	}
	for name, text := range files() {
		if err := os.WriteFile(filepath.Join(os.Args[1], name), []byte(text), 0o666); err != nil {
			log.Fatal(err)
		}
	}
}
