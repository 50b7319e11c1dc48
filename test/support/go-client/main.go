// Posts to each URL in turn with Go's default client, as most Go programs do, and prints the answers.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

func main() {
	for index, url := range os.Args[1:] {
		var body io.Reader = strings.NewReader(strings.Repeat("x", 300000))
		if index%2 == 1 {
			// A body of unknown length is sent in chunks.
			body = io.MultiReader(body)
		}
		response, err := http.Post(url, "text/plain", body)
		if err != nil {
			panic(err)
		}
		answer, err := io.ReadAll(response.Body)
		if err != nil {
			panic(err)
		}
		response.Body.Close()
		fmt.Println(response.StatusCode, string(answer))
	}
}
