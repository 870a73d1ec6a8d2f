package openapi

import (
	"os"
	"testing"

	"github.com/pb33f/libopenapi"
	"github.com/pb33f/libopenapi-validator/schema_validation"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func description(t *testing.T) []byte {
	text, err := os.ReadFile("../../server/openapi.yaml")
	require.NoError(t, err)
	return text
}

func TestTheDescriptionMeetsTheOfficialSchema(t *testing.T) {
	document, err := libopenapi.NewDocument(description(t))
	require.NoError(t, err)
	model, err := document.BuildV3Model()
	require.NoError(t, err, "every reference resolves")
	_, failures := schema_validation.ValidateOpenAPIDocument(document)
	for _, failure := range failures {
		t.Error(failure.Error())
	}
	assert.NotNil(t, model.Model.Paths.PathItems.GetOrZero("/metrics"))
}

// The official schema cannot see these, and some parsers and generators refuse them.
func TestTheDescriptionIsPlainYAML12AndSaysNothingUntrue(t *testing.T) {
	var check func(*yaml.Node)
	check = func(node *yaml.Node) {
		assert.Empty(t, node.Anchor, "line %d", node.Line)
		if node.Kind == yaml.ScalarNode && node.Style == 0 {
			assert.NotRegexp(t, `^(?i:<<|y|n|yes|no|on|off|0\d+)$`, node.Value, "line %d reads otherwise in YAML 1.1", node.Line)
		}
		fields := map[string]*yaml.Node{}
		for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			key := node.Content[i]
			assert.Equal(t, "!!str", key.Tag, "line %d", key.Line)
			assert.NotContains(t, fields, key.Value, "line %d", key.Line)
			assert.NotEqual(t, "!!null", node.Content[i+1].Tag, "line %d has a comma that needs quotes", key.Line)
			fields[key.Value] = node.Content[i+1]
		}
		assert.False(t, fields["nullable"] != nil && fields["type"] == nil, "line %d is nullable without a type", node.Line)
		assert.False(t, fields["$ref"] != nil && len(fields) > 1, "line %d has fields beside $ref, which are ignored", node.Line)
		assert.Nil(t, fields["maxLength"], "line %d counts characters, and the server bytes", node.Line)
		for _, child := range node.Content {
			check(child)
		}
	}
	var root yaml.Node
	require.NoError(t, yaml.Unmarshal(description(t), &root))
	check(&root)
}
