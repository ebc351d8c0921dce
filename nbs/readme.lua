-- README.md stands one folder above its source, so its links and pictures go by way of nbs/.
if FORMAT:match("html") then return {} end

local function from_the_top(path)
  if path:match("^%a+:") or path:match("^#") then return path end
  return "nbs/" .. path
end

function Link(link) return pandoc.Link(link.content, from_the_top(link.target)) end
function Image(image) return pandoc.Image(image.caption, from_the_top(image.src)) end
