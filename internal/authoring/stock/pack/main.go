// Command pack prints the archive of the stock plugins in a folder. scripts/dist embeds that in a release.
package main

import (
	"log"
	"os"

	"github.com/berth-scheduler/berth/internal/authoring/stock"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: pack FOLDER >plugins.tar.zst")
	}
	if err := stock.Pack(os.Stdout, os.DirFS(os.Args[1])); err != nil {
		log.Fatal(err)
	}
}
