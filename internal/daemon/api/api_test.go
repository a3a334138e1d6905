package api

import (
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This test checks only the routes. The end-to-end tests check the bodies against
// openapi.json.
func TestTheDocumentListsExactlyTheRoutes(t *testing.T) {
	document, err := openapi3.NewLoader().LoadFromData(openAPI)
	require.NoError(t, err)
	require.NoError(t, document.Validate(t.Context()))
	var documented, served []string
	describe := func(pattern string, parameters []string, open bool) string {
		return pattern + "?" + strings.Join(parameters, "&") + map[bool]string{true: " without a token"}[open]
	}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			var parameters []string
			for _, p := range operation.Parameters {
				parameters = append(parameters, p.Value.Name)
			}
			documented = append(documented, describe(method+" "+path, parameters, operation.Security != nil))
		}
	}
	for _, r := range routes {
		served = append(served, describe(strings.Replace(r.pattern, "...}", "}", 1), r.parameters, r.scope == forAnyone))
	}
	assert.ElementsMatch(t, served, documented)
}
